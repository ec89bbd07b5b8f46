// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown with pthread_exit.
// glibc then unwinds its stack, which would run our destructors without the GIL and abort at the
// first `noexcept` frame. That can start after released work, in a deleter, or in any Python code
// that we call. So the linker puts this function before every C++ frame of the module, and the
// thread sleeps until the process ends, as later Pythons make it do. The frames of a shared
// libplait, which the wheel does not use, are out of its reach.

#include <unistd.h>
#include <unwind.h>

#include <type_traits>

extern "C" {

std::remove_pointer_t<_Unwind_Personality_Fn> __real___gxx_personality_v0;

_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0) {
    for (;;) pause();
  }
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}

}  // extern "C"
