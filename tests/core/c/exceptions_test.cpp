// What only C++ can do to the C interface. This program replaces `operator new`.

#include <gtest/gtest.h>
#include <plait/c.h>
#include <pthread.h>

#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>

namespace {

/// Negative means no limit.
thread_local long allocations_left = -1;

}  // namespace

void* operator new(std::size_t size) {
  if (allocations_left == 0) throw std::bad_alloc();
  if (allocations_left > 0) --allocations_left;
  return std::malloc(size);
}

void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }

namespace {

class CExceptions : public testing::Test {
 protected:
  void SetUp() override {
    plait_language_model model = 0;
    ASSERT_EQ(plait_language_model_load("model", nullptr, &model), PLAIT_OK);
    ASSERT_EQ(plait_chat_create(model, &chat_), PLAIT_OK);
    plait_release(model);
  }

  void TearDown() override {
    EXPECT_EQ(reply([] {}), PLAIT_OK) << "the chat is no longer fit for use";
    plait_release(chat_);
    EXPECT_EQ(plait_handle_count(), 0);
  }

  plait_status reply(void (*on_token)()) const {
    plait_generate_options options = {};
    options.struct_size = sizeof options;
    options.user = &on_token;
    options.on_token = [](void* user, int32_t, const char*, uint64_t) {
      (*static_cast<void (**)()>(user))();
      return 0;
    };
    plait_completion completion = 0;
    const plait_status status =
        plait_chat_reply(chat_, R"([{"role": "user", "content": "e"}])", &options, &completion);
    plait_release(completion);
    return status;
  }

  /// Lets memory run out at each allocation in turn. Gives the number of calls.
  static int starve(const std::function<plait_status()>& call) {
    for (int allowed = 0;; ++allowed) {
      allocations_left = allowed;
      const plait_status status = call();
      allocations_left = -1;
      if (status == PLAIT_ERROR_OUT_OF_MEMORY) continue;
      EXPECT_EQ(status, PLAIT_OK) << plait_last_error();
      EXPECT_GT(allowed, 0);
      return allowed + 1;
    }
  }

 private:
  plait_chat chat_ = 0;
};

TEST_F(CExceptions, OneFromACallbackBecomesAStatus) {
  EXPECT_EQ(reply([] { throw std::logic_error("two\nlines"); }), PLAIT_ERROR_UNEXPECTED);
  EXPECT_STREQ(plait_last_error(), "plait_chat_reply: two lines");
  EXPECT_EQ(reply([] { throw 7; }), PLAIT_ERROR_UNEXPECTED);
  EXPECT_EQ(reply([] { throw std::bad_alloc(); }), PLAIT_ERROR_OUT_OF_MEMORY);
}

TEST_F(CExceptions, LongMessageIsCutBetweenCharacters) {
  const auto complain = [] {
    std::string text;
    while (text.size() < 10'000) text += "𝄞";
    throw std::runtime_error(text);
  };
  EXPECT_EQ(reply(complain), PLAIT_ERROR_UNEXPECTED);
  EXPECT_TRUE(std::string(plait_last_error()).ends_with("𝄞..."));
}

TEST_F(CExceptions, CallbackMayEndItsThread) {
  std::function<void()> job = [&] { reply([] { pthread_exit(nullptr); }); };
  const auto start = [](void* job) {
    (*static_cast<std::function<void()>*>(job))();
    return job;
  };
  pthread_t thread = {};
  void* result = &job;
  ASSERT_EQ(pthread_create(&thread, nullptr, start, &job), 0);
  pthread_join(thread, &result);
  EXPECT_EQ(result, nullptr);
}

TEST_F(CExceptions, ReplyMayRunOutOfMemoryAtAnyPoint) {
  starve([&] { return reply([] {}); });
}

TEST_F(CExceptions, DeleterRunsOnceWhereverMemoryRunsOut) {
  int deletions = 0;
  const int calls = starve([&] {
    plait_tensor tensor = 0;
    const auto count = [](void* user) { ++*static_cast<int*>(user); };
    const plait_status status =
        plait_tensor_wrap(&deletions, PLAIT_INT32, nullptr, 0, nullptr, count, &deletions, &tensor);
    plait_release(tensor);
    return status;
  });
  EXPECT_EQ(deletions, calls);
}

TEST_F(CExceptions, LoadingMayRunOutOfMemoryAtAnyPoint) {
  const std::function<plait_status(plait_handle*)> loads[] = {
      [](auto* made) { return plait_load("blocks.gguf", made); },
      [](auto* made) { return plait_load("embedder/model.safetensors", made); },
      [](auto* made) { return plait_language_model_load("model", nullptr, made); },
      [](auto* made) { return plait_embedder_load("embedder", nullptr, made); },
      [](auto* made) { return plait_onnx_load("graph.onnx", nullptr, made); }};
  for (const auto& load : loads) {
    plait_handle made = 0;
    starve([&] { return load(&made); });
    plait_release(made);
  }
}

}  // namespace
