// gcc's AddressSanitizer refuses to start unless it is the first library, for fear of one that replaces
// malloc. This one does not, and passes on all that it hooks. The sanitizer asks for these defaults before
// it can run instrumented code; a program's own definition, and ASAN_OPTIONS, take precedence.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default"), gnu::no_sanitize("address")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
