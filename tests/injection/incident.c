/* What the director does to the ranks: stops, a kill, resets, and a limit on descriptors. */
#include "director.h"

#include <sys/resource.h>

static int stage, limits_set;
static double stage_at, limit_at;

void begin_incidents(void)
{
    stage = limits_set = 0;
    stage_at = 0;
    limit_at = pick(2) ? 0 : pick(60) * 1e-3;
}

static bool are_finished(bool with_victim)
{
    EACH_END(end) {
        if (end->rank != job->victim && involves(end, job->victim) == with_victim && !end->finished)
            return false;
    }
    return true;
}

static bool are_all_connected(void)
{
    EACH_END(end) {
        if (!end->connected && !end->finished)
            return false;
    }
    return true;
}

static bool are_others_gone(void)
{
    for (int member = 0; member < job->ranks; member++) {
        if (member != job->victim && is_running(member))
            return false;
    }
    return true;
}

static void next_stage(double delay)
{
    stage++;
    stage_at = director_clock() + delay;
}

static void strike(int signal)
{
    job->struck = true;
    job->fired[job->incident] += is_running(job->victim);
    send_signal(job->victim, signal);
}

/* The victim stays stopped until the healthy pairs are done, and at times for seconds more. */
static void advance_long_stop(void)
{
    if (stage == 0) {
        strike(SIGSTOP);
        next_stage(pick(8) ? 0.05 : 3);
    } else if (stage == 1 && job->healthy_done) {
        EACH_END(end) {
            if (job->incident != FAULT_LONG_STOP && involves(end, job->victim))
                end->channel->broken = true;
        }
        job->steps++;
        next_stage(0);
    } else if (stage == 2 && job->incident == FAULT_STOP_AND_DESTROY) {
        if (are_others_gone())
            send_signal(job->victim, SIGKILL);
    } else if (stage == 2 && (job->incident == FAULT_LONG_STOP || are_finished(true))) {
        send_signal(job->victim, SIGCONT);
        next_stage(0);
    }
}

void advance_incident(void)
{
    if (are_finished(false))
        job->healthy_done = true;
    if (director_clock() < stage_at)
        return;
    if (job->incident == FAULT_RESET) {
        if (stage < 6 && (job->struck || are_all_connected())) {
            job->struck = true;
            job->resets_due += stage > 0;
            next_stage(pick(30) * 1e-3);
        }
        return;
    }
    if (job->steps < job->incident_at)
        return;
    if (job->incident == FAULT_STOPS && stage < 12) {
        if (stage % 2 == 0)
            strike(SIGSTOP);
        else
            send_signal(job->victim, SIGCONT);
        next_stage(pick(stage % 2 ? 5 : 60) * 1e-3);
    } else if (job->incident == FAULT_KILL && stage == 0) {
        strike(SIGKILL);
        next_stage(0);
    } else if (job->incident >= FAULT_LONG_STOP && job->incident <= FAULT_STOP_AND_DESTROY) {
        advance_long_stop();
    }
}

/* Twice, a rank has few or no descriptors to spare for a while. */
void advance_descriptor_limit(void)
{
    int member = mix(job->seed + limits_set / 2) % job->ranks;
    pid_t pid = job->processes[member].pid;
    struct rlimit limit;

    if (!is_planned(FAULT_DESCRIPTOR_LIMIT) || limits_set == 4 || director_clock() < limit_at)
        return;

    bool lowers = limits_set++ % 2 == 0;
    limit_at = director_clock() + pick(lowers ? 500 : 50) * 1e-3;
    SETUP(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (lowers)
        limit.rlim_cur = 6 + pick(16);
    if (is_running(member) && prlimit(pid, RLIMIT_NOFILE, &limit, NULL) == 0)
        job->fired[FAULT_DESCRIPTOR_LIMIT] += lowers;
}
