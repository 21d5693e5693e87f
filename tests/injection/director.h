/* The parts of the director. */
#pragma once

#include "job.h"

/* director.c */
double director_clock(void);
bool is_running(int member);
void send_signal(int member, int signal);

/* incident.c */
void begin_incidents(void);
void advance_incident(void);
void advance_descriptor_limit(void);
