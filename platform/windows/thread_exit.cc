// Destroys a thread's thread_local objects in place of MinGW's library. That one runs the destructors after the objects
// have been freed, and then takes the loader's lock, which deadlocks with any of gRPC's threads that is ending too.
#ifdef __MINGW32__
#include <cxxabi.h>
#include <pthread.h>

#include <memory>

namespace {

struct Pending {
  void (*destroy)(void*);
  void* object;
  Pending* earlier;
};

pthread_key_t latest;

void DestroyAll(void* list) {
  for (std::unique_ptr<Pending> next(static_cast<Pending*>(list)); next; next.reset(next->earlier))
    next->destroy(next->object);
}

// Keys are cleaned up in the order of their making, so this must come before the one that frees the objects.
[[gnu::constructor(101)]] void MakeKey() { ::pthread_key_create(&latest, DestroyAll); }

}  // namespace

int abi::__cxa_thread_atexit(void (*destroy)(void*), void* object, void* /*library*/) noexcept {
  return ::pthread_setspecific(latest,
                               new Pending{destroy, object, static_cast<Pending*>(::pthread_getspecific(latest))});
}
#endif
