// Linked with -static-libstdc++ and loaded first, this breaks the streams of every later library.
#include <sstream>

extern "C" int format_number(int number) {
  std::ostringstream text;
  text << number << 0.5;
  return static_cast<int>(text.str().size());
}
