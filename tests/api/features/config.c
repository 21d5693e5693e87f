/* Configuration as users write it. */
#include "log.h"

static ucp_config_t *read_config(const char *prefix, const char *file)
{
    ucp_config_t *config;

    OK(ucp_config_read(prefix, file, &config));
    return config;
}

/* Releases the configuration. Checks on the way that every line has the shape that UCXX parses. */
static char *value_in(ucp_config_t *config, const char *name)
{
    char *text, *value = NULL;
    size_t size, length = strlen(name);
    FILE *stream = open_memstream(&text, &size);

    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    fclose(stream);
    ucp_config_release(config);
    EXPECT(size > 0 && text[size - 1] == '\n');
    text[size - 1] = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        char *key = strstr(line, "UCX_");

        CHECK(key && strchr(key, '='), "printed the line '%s'", line);
        if (strncmp(key + 4, name, length) == 0 && key[4 + length] == '=')
            value = key + 4 + length + 1;
    }
    CHECK(value, "%s is not printed", name);
    return value;
}

static char *understood_as(const char *name, const char *spelling)
{
    ucp_config_t *config = read_config(NULL, NULL);

    step("%s='%s'", name, spelling);
    OK(ucp_config_modify(config, name, spelling));
    return value_in(config, name);
}

static void spellings(int unused)
{
    /* A setting, a value, then other spellings of that value. Neighbouring rows differ in value. */
    static const char *const rows[][7] = {
        {"RNDV_THRESH", "8192", "8k", "8K", "8kb", " 8K "},
        {"RNDV_THRESH", "1048576", "1MB", "1m"},
        {"RNDV_THRESH", "inf", "INF"},
        {"RNDV_THRESH", "auto", "Auto"},
        {"KEEPALIVE_INTERVAL", "20s", "20000ms", "20S"},
        {"KEEPALIVE_INTERVAL", "120s", "2m"},
    };
    const char *previous = "";

    for (size_t row = 0; row < COUNT(rows); row++) {
        const char *value = understood_as(rows[row][0], rows[row][1]);

        EXPECT(strcmp(value, previous) != 0);
        for (const char *const *other = &rows[row][2]; *other; other++)
            EXPECT(strcmp(understood_as(rows[row][0], *other), value) == 0);
        previous = value;
    }
}

static void prefixes(int unused)
{
    setenv("UCX_TLS", "tcp", 1);
    setenv("MPI_UCX_TLS", "self", 1);
    EXPECT(strcmp(value_in(read_config(NULL, NULL), "TLS"), "tcp") == 0);
    EXPECT(strcmp(value_in(read_config("MPI", NULL), "TLS"), "self") == 0);
    EXPECT(strcmp(value_in(read_config("OSHMEM", NULL), "TLS"), "tcp") == 0);
}

static void files(int unused)
{
    static const char *const texts[] = {
        "UCX_TLS=tcp\n",
        "# a comment\n; another\n\n  UCX_TLS = tcp  ",
        "\xef\xbb\xbfUCX_TLS=tcp\r\nUCX_RNDV_THRESH=8k\r\n",
        "[site]\nUCX_TLS=tcp\n",
    };
    const char *path = "/dev/shm/ucx.conf";

    unsetenv("UCX_TLS");
    EXPECT(strcmp(value_in(read_config(NULL, "/dev/shm/absent.conf"), "TLS"), "all") == 0);
    for (size_t i = 0; i < COUNT(texts); i++) {
        step("file %zu", i);
        write_file(path, texts[i]);
        EXPECT(strcmp(value_in(read_config(NULL, path), "TLS"), "tcp") == 0);
    }
    setenv("UCX_TLS", "self", 1);
    EXPECT(strcmp(value_in(read_config(NULL, path), "TLS"), "self") == 0);
}

static void transport_lists(int unused)
{
    static const char *const rows[][2] = {
        {"all", "shm"},           {"shm", "shm"},           {"posix,sysv,cma", "shm"},
        {"^tcp", "shm"},          {"^sm", "tcp"},           {"tcp,knem,xpmem", "tcp"},
        {"rc_x,dc,ud,sm", "shm"}, {"cuda_copy,tcp", "tcp"}, {" TCP , Self ", "tcp"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        step("UCX_TLS='%s'", rows[i][0]);
        setenv("UCX_TLS", rows[i][0], 1);
        start(UCP_ERR_HANDLING_MODE_NONE);
        exercise();
        CHECK(strcmp(transport_of(me.ep), rows[i][1]) == 0, "chose %s", transport_of(me.ep));
        finish();
    }
}

/* Below the threshold a send completes with no receive posted, and above it it cannot. */
static void rendezvous_threshold(int unused)
{
    ucp_config_t *config = read_config(NULL, NULL);
    struct op below, above;

    OK(ucp_config_modify(config, "RNDV_THRESH", "600k"));
    OK(ucp_init(&(ucp_params_t){UCP_PARAM_FIELD_FEATURES, FEATURES}, config, &me.context));
    ucp_config_release(config);
    OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &me.worker));
    swap_addresses();
    connect_peer();
    tag_send(&above, filled(700 * KIB, 1), 700 * KIB, 1);
    COMPLETE(tag_send(&below, filled(500 * KIB, 2), 500 * KIB, 2));
    spin_for(0.05);
    EXPECT(!above.done);
    barrier();
    recv_payload(700 * KIB, 1);
    recv_payload(500 * KIB, 2);
    COMPLETE(&above);
    finish();
}

static void stock_variables_are_quiet(int unused)
{
    static char *const settings[] = {
        "UCX_MEMTYPE_CACHE=n",  "UCX_PROTO_ENABLE=Yes",        "UCX_DC_MLX5_TX_POLICY=dcs",
        "UCX_MAX_RNDV_RAILS=1", "UCX_RNDV_FRAG_MEM_TYPE=cuda", "UCX_MM_ERROR_HANDLING=on",
    };
    ucp_config_t *config;

    for (size_t i = 0; i < COUNT(settings); i++)
        putenv(settings[i]);
    watch_log();
    config = read_config(NULL, NULL);
    OK(ucp_config_modify(config, "NET_DEVICES", "all"));
    OK(ucp_config_modify(config, "MEMTYPE_COPY_ENABLE", "n"));
    ucp_config_release(config);
    open_plain_node();
    close_node();
    expect_silence();
}

static void misspelt_variable(int unused)
{
    setenv("UCX_RNDV_TRESH", "8k", 1);
    watch_log();
    for (int i = 0; i < 2; i++) {
        open_plain_node();
        close_node();
    }
    expect_one_line("UCX_RNDV_TRESH UCX_RNDV_THRESH");
    ucp_config_t *config = read_config(NULL, NULL);
    STATUS_IS(UCS_ERR_INVALID_PARAM, ucp_config_modify(config, "NO_SUCH_SETTING", "1"));
    ucp_config_release(config);
}

/* openucx/ucx#4742 */
static void nothing_in_common(int unused)
{
    setenv("UCX_TLS", rank == 0 ? "shm" : "tcp", 1);
    open_plain_node();
    swap_addresses();
    watch_log();
    REFUSED(UCS_ERR_UNREACHABLE, "shm tcp UCX_TLS", try_connect(me.peer_address, &me.ep));
    barrier();
    close_node();
}

SCENARIOS = {
    {"config_spellings", spellings, LOOP},
    {"config_prefixes", prefixes, LOOP},
    {"config_files", files, LOOP},
    {"config_transport_lists", transport_lists, SHM_TCP},
    {"config_rendezvous_threshold", rendezvous_threshold, SHM | TCP},
    {"config_stock_variables", stock_variables_are_quiet, LOOP},
    {"config_misspelt_variable", misspelt_variable, LOOP},
    {"config_nothing_in_common", nothing_in_common, SHM_TCP},
};
REGISTER;
