// store() of kernels.cuh, as a program makes it at run time.
#pragma once

#include <string>

inline std::string store_ptx(const std::string& version = "7.0", const std::string& target = "sm_75") {
  return ".version " + version + "\n.target " + target + R"(
.address_size 64
.visible .entry store(.param .u64 out, .param .u64 offset) {
  .reg .u64 %base, %index;
  ld.param.u64 %base, [out];
  ld.param.u64 %index, [offset];
  mad.lo.u64 %base, %index, 4, %base;
  st.u32 [%base], 1;
  ret;
})";
}
