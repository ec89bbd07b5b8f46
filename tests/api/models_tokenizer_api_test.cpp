// What programs may rely on in <plait/models/tokenizer.h>.

#include <gtest/gtest.h>
#include <plait/models/tokenizer.h>

#include <type_traits>

namespace plait::models {
namespace {

static_assert(std::is_same_v<TokenId, std::int32_t>);
static_assert(std::is_copy_constructible_v<Tokenizer>);
static_assert(std::is_nothrow_move_constructible_v<DecodeStream>);

}  // namespace
}  // namespace plait::models
