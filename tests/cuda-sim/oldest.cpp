// SPDX-License-Identifier: MPL-2.0
// Linked only into the library that plays the oldest driver that the plugin supports.
namespace cusim {
int own_version() { return 11020; }
} // namespace cusim
