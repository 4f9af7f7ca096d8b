// The stores of files that are elsewhere.
#pragma once

#include "store/store.h"

namespace tensorctl {

// For a path that is_remote().
std::shared_ptr<const Store> remote_store(const std::string& path);

std::shared_ptr<const Store> web_store();
std::shared_ptr<const Store> hub_store();
std::shared_ptr<const Store> s3_store();

// A listing that never ends must not hold a command for ever.
inline constexpr int kMostListingPages = 10'000;

}  // namespace tensorctl
