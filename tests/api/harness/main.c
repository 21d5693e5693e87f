/* Runs the scenarios that match the globs on the command line, and reports how each ended.
 * A name is GROUP/SCENARIO.TRANSPORT. What each one prints is kept in $SCENARIO_LOGS.
 * With $SCENARIOS_EMULATED, they run one at a time and have longer to finish. */
#include "job.h"

#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define DEFAULT_TIMEOUT_S 30
#define HEAD_START_S 0.3 /* how long an overlapping scenario keeps the next one waiting */
#define EMULATION_SLOWDOWN 10
#define MAX_RUNNING 24
#define MAX_JOBS 1024
#define LOG_LINES_SHOWN 8

extern const struct table *const __start_scenario_tables[], *const __stop_scenario_tables[];

static const struct transport_setting transports[] = {
    {SHM, "shm", "sm,self"},
    {SHM_TCP, "shm-tcp", "sm,self,tcp"},
    {TCP, "tcp", "tcp"},
    {LOOP, "self", "self"},
    {RC, "rc", "rc"},
};

static struct job jobs[MAX_JOBS];
static size_t job_count;

static void start_job(struct job *job)
{
    job->board =
        mmap(NULL, sizeof *job->board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    job->started = now();
    if (job->board == MAP_FAILED || (job->pid = fork()) < 0) {
        perror("cannot start a scenario");
        exit(2);
    }
    if (job->pid == 0)
        lead(job);
}

static const char *last_wait(const struct role *role)
{
    const char *what = role->waiting_for;

    return role->gone ? "nothing (gone)" : what ? what : "nothing";
}

static void poll_job(struct job *job)
{
    int timeout_s = job->scenario->timeout_s ?: DEFAULT_TIMEOUT_S, status;
    char reason[200];

    timeout_s *= getenv("SCENARIOS_EMULATED") ? EMULATION_SLOWDOWN : 1;
    job->seconds = now() - job->started;
    if (waitpid(job->pid, &status, WNOHANG) == job->pid) {
        job->finished = true;
        if (status != 0)
            decide(job->board, "crash", LEADER, "ended without a verdict");
    } else if (job->seconds > timeout_s) {
        snprintf(reason, sizeof reason, "last waited for %s; rank 1 for %s",
                 last_wait(&job->board->role[0]), last_wait(&job->board->role[1]));
        decide(job->board, "hang", 0, reason);
        kill(-job->pid, SIGKILL);
    }
}

static void show_log(const char *path)
{
    FILE *log = fopen(path, "r");
    char line[240];

    if (!log)
        return;
    for (int i = 0; i < LOG_LINES_SHOWN && fgets(line, sizeof line, log); i++)
        printf("    | %.*s\n", (int)strcspn(line, "\n"), line);
    fclose(log);
}

static bool report(const struct job *job)
{
    bool ok = !job->board->decided;

    printf("%-52s %5.1fs  %s", job->name, job->seconds, ok ? "ok" : job->board->verdict);
    for (int role = 0; role < ROLES; role++) {
        if (*job->board->role[role].note)
            printf(" [%s]", job->board->role[role].note);
    }
    putchar('\n');
    if (!ok)
        show_log(job->log_path);
    return ok;
}

static bool is_excused(const struct job *job)
{
    return strncmp(job->board->verdict, "SKIP", 4) == 0 && !getenv("CI");
}

/* A glob may leave out the group. The first that matches decides, and one behind a ! says no. */
static bool is_selected(const char *name, char **globs)
{
    for (; *globs; globs++) {
        const char *glob = *globs + (**globs == '!');

        if (fnmatch(glob, name, 0) == 0 || fnmatch(glob, strchr(name, '/') + 1, 0) == 0)
            return glob == *globs;
    }
    return false;
}

static void add_jobs(const char *file, const struct scenario *scenario, char **globs)
{
    const char *group_end = strrchr(file, '/');
    const char *group = (const char *)memrchr(file, '/', group_end - file) + 1;

    unsigned wanted = scenario->transports & ~RC;

    if (getenv("SCENARIO_VERBS"))
        wanted = scenario->transports & (TCP | RC) ? RC : 0;
    for (size_t t = 0; t < COUNT(transports); t++) {
        struct job job = {scenario, &transports[t]};

        snprintf(job.name, sizeof job.name, "%.*s/%s.%s", (int)(group_end - group), group,
                 scenario->name, transports[t].name);
        if (!(wanted & transports[t].bit) || !is_selected(job.name, globs))
            continue;
        snprintf(job.log_path, sizeof job.log_path, "%s/%s.%s.log", getenv("SCENARIO_LOGS"),
                 scenario->name, transports[t].name);
        if (job_count == MAX_JOBS) {
            fputs("too many scenarios: raise MAX_JOBS\n", stderr);
            exit(2);
        }
        jobs[job_count++] = job;
    }
}

static void list_jobs(bool overlapping, char **globs)
{
    for (const struct table *const *at = __start_scenario_tables; at < __stop_scenario_tables;
         at++) {
        for (size_t i = 0; i < (*at)->count; i++) {
            if ((*at)->scenarios[i].overlaps == overlapping)
                add_jobs((*at)->file, &(*at)->scenarios[i], globs);
        }
    }
}

static bool makes_way(const struct job *job)
{
    return job->finished || (job->scenario->overlaps && job->seconds > HEAD_START_S);
}

int main(int argc, char **argv)
{
    size_t started = 0, reported = 0, passed = 0, skipped = 0;
    size_t at_once = getenv("SCENARIOS_EMULATED") ? 1 : MAX_RUNNING;

    if (!getenv("SCENARIO_LOGS")) {
        fputs("start this program through tests/api/run\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0); /* also keeps the library's last words before a crash */
    list_jobs(true, argv + 1);        /* those that wait go first, and the rest fill their time */
    list_jobs(false, argv + 1);
    if (job_count == 0) {
        fputs("no scenario matches\n", stderr);
        return 2;
    }
    while (reported < job_count) {
        if (started < job_count && started - reported < at_once &&
            (started == 0 || makes_way(&jobs[started - 1])))
            start_job(&jobs[started++]);
        usleep(5000);
        for (struct job *job = jobs; job < jobs + started; job++) {
            if (job->finished)
                continue;
            poll_job(job);
            if (job->finished) {
                passed += report(job);
                skipped += is_excused(job);
                reported++;
            }
        }
    }
    size_t failed = job_count - passed - skipped;
    printf("%zu passed, %zu failed, %zu skipped\n", passed, failed, skipped);
    return failed > 0;
}
