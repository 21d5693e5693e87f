/* What UCC and Open MPI set up once in each process. */
#include "check.h"

#include <sys/wait.h>
#include <ucs/async/async_fwd.h>
#include <ucs/profile/profile_defs.h>
#include <ucs/sys/uid.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/spinlock.h>

static ucs_recursive_spinlock_t lock;
static int counter;

static void processes_agree_on_the_system_id(void)
{
    int ends[2];
    uint64_t id;

    CHECK(pipe(ends) == 0);
    if (fork() == 0) {
        id = ucs_get_system_id();
        _exit(write(ends[1], &id, sizeof(id)) != sizeof(id));
    }
    CHECK(wait(NULL) > 0 && read(ends[0], &id, sizeof(id)) == sizeof(id));
    CHECK(id != 0 && id == ucs_get_system_id());
}

static void *count_under_the_lock(void *unused)
{
    for (int i = 0; i < 20000; i++) {
        ucs_recursive_spin_lock(&lock);
        ucs_recursive_spin_lock(&lock);
        ucs_recursive_spin_unlock(&lock);
        counter++;
        ucs_recursive_spin_unlock(&lock);
    }
    return unused;
}

static void spinlocks(void)
{
    pthread_t other;

    CHECK(ucs_recursive_spinlock_init(&lock, 0) == UCS_OK);
    CHECK(pthread_create(&other, NULL, count_under_the_lock, NULL) == 0);
    count_under_the_lock(NULL);
    CHECK(pthread_join(other, NULL) == 0 && counter == 40000);
    ucs_recursive_spinlock_destroy(&lock);
    CHECK_TEXT(logged(), "");

    CHECK(ucs_recursive_spinlock_init(&lock, 0) == UCS_OK);
    ucs_recursive_spin_lock(&lock);
    CHECK(!ucs_spin_try_lock(&lock.super));
    ucs_recursive_spinlock_destroy(&lock);
    CHECK(strstr(logged(), "WARN"));
}

static void processor_sets(void)
{
    ucs_cpu_set_t set;

    UCS_CPU_ZERO(&set);
    UCS_CPU_SET(UCS_CPU_SETSIZE, &set);
    CHECK(ucs_cpu_set_is_empty(&set) && ucs_cpu_set_find_lcs(&set) == 0);
    UCS_CPU_SET(70, &set);
    UCS_CPU_SET(130, &set);
    UCS_CPU_CLR(70, &set);
    CHECK(set.ucs_bits[2] == 4 && !ucs_cpu_is_set(70, &set) && ucs_cpu_set_find_lcs(&set) == 130);
}

static void contexts(void)
{
    ucs_async_context_t *async = NULL;
    ucs_profile_context_t *profile = NULL;

    CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &async) == UCS_OK && async != NULL);
    ucs_async_context_destroy(async);
    CHECK(ucs_profile_init(0, "", 4096, &profile) == UCS_OK && profile != NULL);
    ucs_profile_cleanup(profile);
    CHECK_TEXT(ucs_profile_mode_names[UCS_PROFILE_MODE_LOG], "log");
}

int main(void)
{
    logged();
    processes_agree_on_the_system_id();
    spinlocks();
    processor_sets();
    contexts();
    return 0;
}
