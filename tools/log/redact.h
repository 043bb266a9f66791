// Masks a job field by field, before any of it is rendered or clipped. docs/masking.md has the rules.
#pragma once

#include <string>
#include <string_view>

#include "log/job.h"
#include "mask/names.h"

namespace cudatrace::tools {

class Redactor {
 public:
  // A redactor that is not enabled masks nothing.
  explicit Redactor(bool enabled) : enabled_(enabled) {}

  // Learns a job's users, hosts, kernels and files. Do this for every job before masking any.
  void learn(const Job& job);

  // The job as it may be shown. Nothing is masked after this, so each text that Job gains needs a line here.
  Job masked(Job job) const;

  // For what is not kept in a Job.
  report::CallRecord call(report::CallRecord call) const;
  std::string path(std::string_view path) const;

  bool enabled() const { return enabled_; }

 private:
  bool enabled_;
  mask::Names names_;
};

}  // namespace cudatrace::tools
