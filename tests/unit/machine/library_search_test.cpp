#include "machine/library_search.h"

#include <random>

#include <dlfcn.h>

#include "base/files.h"
#include "base/loaded.h"
#include "machine/loader_cache.h"
#include "staged_machine.h"

namespace cudatrace::machine {
namespace {

using testing::ElementsAre;

class Search : public StagedMachine {
 protected:
  // Has the real ldconfig make the staged machine's cache.
  bool run_ldconfig() { return std::system(("/sbin/ldconfig -X -r " + root_ + " 2>/dev/null").c_str()) == 0; }

  std::string place(const std::string& original, const std::string& path) {
    std::filesystem::copy_file(original, file(path), std::filesystem::copy_options::overwrite_existing);
    return root_ + path;
  }

  std::vector<std::string> routes(const std::string& name, const std::string& requester) {
    std::vector<std::string> texts;
    for (const FoundLibrary& each : search_.find_all(name, requester)) texts.push_back(local(each.through));
    return texts;
  }
};

TEST_F(Search, RpathComesBeforeTheVariableAndRunpathAfter) {
  for (const char* folder : {"/app/private", "/variable", "/usr/lib"}) file(std::string(folder) + "/libx.so");
  search_.library_path = root_ + "/absent:" + root_ + "/variable";
  EXPECT_THAT(routes("libx.so", place(WITH_RPATH, "/app/bin/a")),
              ElementsAre("/app/private in the RPATH of a", "/variable in LD_LIBRARY_PATH",
                          "the system folder /usr/lib"));
  EXPECT_THAT(routes("libx.so", place(WITH_RUNPATH, "/app/bin/b")),
              ElementsAre("/variable in LD_LIBRARY_PATH", "/app/private in the RUNPATH of b",
                          "the system folder /usr/lib"));
}

TEST_F(Search, PassesBy32BitLibraries) {
  file("/usr/lib/libx.so", "\177ELF\1\1\1");
  EXPECT_THAT(routes("libx.so", ""), ElementsAre());
}

TEST_F(Search, NamesTheConfigurationFileBehindTheCache) {
  file("/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n");
  file("/etc/ld.so.conf.d/00-compat.conf", "# forward compatibility\n\n/cuda/compat/ \n");
  place(WITH_RPATH, "/cuda/compat/libwith_rpath.so");
  if (!run_ldconfig()) GTEST_SKIP() << "ldconfig -r is not allowed here";
  const auto found = search_.find_all("libwith_rpath.so", "");
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(local(how_to_avoid(found[0])),
            "remove /cuda/compat from /etc/ld.so.conf.d/00-compat.conf and run ldconfig");
}

TEST_F(Search, SurvivesADamagedCache) {
  const std::string whole = read_file("/etc/ld.so.cache");
  ASSERT_FALSE(whole.empty());
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string damaged = whole.substr(0, 1 + random() % whole.size());
    for (int i = 0; i < 20; ++i)
      damaged[random() % std::min<std::size_t>(damaged.size(), 2000)] = static_cast<char>(random());
    file("/etc/ld.so.cache", damaged);
    EXPECT_LE(cached_libraries(root_, "*").size(), damaged.size() / 24);
  }
}

TEST(FindLibrary, AgreesWithTheRealLoader) {
  const auto found = find_library("libm.so.6", "");
  ASSERT_TRUE(found);
  EXPECT_EQ(resolved_path(found->path),
            resolved_path(path_at(dlsym(dlopen("libm.so.6", RTLD_NOW), "fegetround"))));
  EXPECT_FALSE(find_library("libnot-there.so.0", ""));
}

}  // namespace
}  // namespace cudatrace::machine
