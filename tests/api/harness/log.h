/* Checks on what the library prints. */
#pragma once

#include "peer.h"

/* From here on, this process keeps its output for the checks below. */
void watch_log(void);
/* Returns what was printed since the last look. The caller frees it. */
char *take_log(void);
/* `words` are separated by spaces. Each must be in the line, in any letter case. */
void expect_one_line(const char *words);
void expect_silence(void);

/* The call returns `status`, and says why in one line. */
#define REFUSED(status, words, call)                                                               \
    (step("%.*s", (int)strcspn(#call, "("), #call), STATUS_IS(status, call), expect_one_line(words))
/* The same for a call that returns a request. */
#define REFUSED_OP(status, words, call)                                                            \
    (step("%.*s", (int)strcspn(#call, "("), #call),                                                \
     require_status(status_of(call), status, #call), expect_one_line(words))
