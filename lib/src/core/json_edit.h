// Changing some members of a JSON text, so that all the rest keeps its bytes: its layout, its
// spelling of numbers, and Python's NaN.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

// Given a key and its value's text, it returns other JSON, "" to remove the member, or nothing to
// keep it.
using MemberEdit =
    std::function<std::optional<std::string>(std::string_view key, std::string_view value)>;

// `text` has been checked to be an object. Objects that are values of members are edited too.
std::string with_members_edited(std::string_view text, const MemberEdit& edit);

}  // namespace tensorctl
