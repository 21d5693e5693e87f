/* One run of one scenario, as the runner sees it. */
#pragma once

#include "harness.h"

#include <limits.h>

struct transport_setting {
    enum transport bit;
    const char *name;
    const char *tls;
};

struct job {
    const struct scenario *scenario;
    const struct transport_setting *transport;
    char name[80];
    char log_path[PATH_MAX];
    struct board *board;
    pid_t pid;
    double started;
    double seconds;
    bool finished;
};

void decide(struct board *on, const char *kind, int role, const char *reason);
_Noreturn void lead(const struct job *job);
