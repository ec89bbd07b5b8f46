#include <plait/error.h>

#include <utility>

namespace plait {

Error::Error(ErrorCode code, const std::string& message)
    : std::runtime_error(message), code_(code) {}

ParseError::ParseError(Kind kind, std::string found, const std::string& message)
    : Error(ErrorCode::Parse, message), kind_(kind), found_(std::move(found)) {}

}  // namespace plait
