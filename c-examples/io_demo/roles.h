// The two programs in io_demo. Each returns its exit status, or throws.
#pragma once

#include <csignal>

#include "options.h"

// Set by SIGINT and SIGTERM.
extern volatile sig_atomic_t interrupted;

int run_client(const Options &options);
int run_server(const Options &options);
