//! Values and files as users write them.

use std::time::Duration;

use ferrolane::internal::config::{AtomicMode, Config, Family};
use ferrolane_core::Status;

fn with(name: &str, value: &str) -> Config {
    let mut config = Config::default();
    assert_eq!(config.modify(name, value), Ok(()), "{name}={value}");
    config
}

fn warnings(text: &str) -> Vec<String> {
    Config::parse(text.as_bytes()).unwrap().1
}

#[test]
fn defaults() {
    let config = Config::default();
    let lanes = &config.transports;
    assert!(lanes.shm && lanes.cma && lanes.own && lanes.tcp && lanes.verbs);
    assert!(config.net_devices.is_all() && !config.ptracer.is_off() && !config.failover);
    assert_eq!((config.rndv_thresh_local, config.rndv_thresh_remote), (None, None));
    assert_eq!(config.tcp_port_range, 0..=0);
    assert_eq!(config.tcp_families, [Family::Inet, Family::Inet6]);
    assert_eq!(config.keepalive_interval, Some(Duration::from_secs(5)));
    assert_eq!(config.failover_grace, Duration::from_secs(10));
    assert_eq!((config.unexpected_budget, config.unexpected_limit), (256 << 20, usize::MAX));
    assert_eq!(config.shm_ring_size, 2 << 20);
}

#[test]
fn sizes() {
    for (texts, bytes) in [
        (&["8192", "8k", "8K", " 8 kb ", "8KiB", "8192b", "\"8k\"", "'8k'"][..], Some(8192)),
        (&["1MB", "1m", "1024k"], Some(1 << 20)),
        (&["1.5G"], Some(3 << 29)),
        (&["0"], Some(0)),
        (&["inf", "INF"], Some(usize::MAX)),
        (&["auto", " Auto"], None),
    ] {
        for text in texts {
            let config = with("RNDV_THRESH", text);
            assert_eq!((config.rndv_thresh_local, config.rndv_thresh_remote), (bytes, bytes));
        }
    }
}

#[test]
fn thresholds_within_and_between_hosts() {
    for (text, expected) in [
        ("intra:1k,inter:2k", (Some(1024), Some(2048))),
        ("INTER : 2k , 1k", (Some(1024), Some(2048))),
        ("intra:1k", (Some(1024), None)),
        ("1k,intra:auto", (None, Some(1024))),
    ] {
        let config = with("RNDV_THRESH", text);
        assert_eq!((config.rndv_thresh_local, config.rndv_thresh_remote), expected, "{text}");
    }
}

#[test]
fn times() {
    for text in ["90", "90s", "90 S", "1.5m", "90000ms", "90000000.00us", "9e10ns", "0.025h"] {
        let interval = with("KEEPALIVE_INTERVAL", text).keepalive_interval;
        assert_eq!(interval, Some(Duration::from_secs(90)), "{text}");
    }
    assert_eq!(with("KEEPALIVE_INTERVAL", "inf").keepalive_interval, None);
    let forever = with("FERROLANE_FAILOVER_GRACE", "inf").failover_grace;
    assert!(forever.as_secs() > 1 << 31 && forever.as_nanos() < 1 << 62);
}

#[test]
fn switches_choices_and_numbers() {
    for (yes, no) in [("y", "n"), ("Yes", "NO"), ("on", "off"), ("1", "0"), ("TRUE", "false")] {
        assert!(with("FERROLANE_FAILOVER", yes).failover);
        assert!(with("ferrolane_ptracer", no).ptracer.is_off());
        assert_eq!(with("ferrolane_ptracer", yes), Config::default());
    }
    assert_eq!(format!("{:?}", with("FERROLANE_PTRACER", "ANY").ptracer), "Any");
    assert_eq!(with("UCX_ATOMIC_MODE", "CPU").atomic_mode, AtomicMode::Cpu);
    assert_eq!(with("TCP_AF_PRIO", "INET6, inet").tcp_families, [Family::Inet6, Family::Inet]);
    assert_eq!(with("TCP_PORT_RANGE", "4000 - 4010").tcp_port_range, 4000..=4010);
    assert_eq!(with("TCP_PORT_RANGE", "4000").tcp_port_range, 4000..=4000);
    assert_eq!(with("MAX_RNDV_LANES", "4").max_rndv_rails, 4);
    assert_eq!(with("TCP_RCVBUF", "4M").tcp_rcvbuf, Some(4 << 20));
    assert_eq!(with("TCP_SNDBUF", "8G").tcp_sndbuf, Some(i32::MAX as usize));
    assert_eq!(with("LISTENER_BACKLOG", "64").listener_backlog, Some(64));
}

#[test]
fn transports() {
    for (text, expected) in [
        ("sm", "shm cma"),
        ("posix, SELF", "shm own"),
        ("mm,knem,xpmem,cuda_copy,rocm", "shm"),
        ("tcp cma", "cma tcp"),
        ("rc_x", "verbs"),
        ("dc", "verbs"),
        ("\\rc_mlx5", "verbs"),
        ("tcp,ud:aux", "tcp"),
        ("^tcp", "shm cma own verbs"),
        ("^ sm, ^ib", "own tcp"),
        ("^sysv,ud,cuda", "shm cma own tcp verbs"),
        ("^cma", "shm own tcp verbs"),
    ] {
        let lanes = with("TLS", text).transports;
        let on = [lanes.shm, lanes.cma, lanes.own, lanes.tcp, lanes.verbs];
        let names = ["shm", "cma", "own", "tcp", "verbs"].into_iter().zip(on);
        let names: Vec<_> = names.filter_map(|(name, on)| on.then_some(name)).collect();
        assert_eq!((names.join(" ").as_str(), lanes.text.as_str()), (expected, text));
        assert_eq!(warnings(&format!("UCX_TLS={text}")), [""; 0]);
    }
}

#[test]
fn devices() {
    let present = ["lo", "eth0", "eth10", "mlx5_0:1", "mlx5_0:2", "mlx5_1:1"];
    for (text, allowed, named) in [
        ("ALL", "lo eth0 eth10 mlx5_0:1 mlx5_0:2 mlx5_1:1", ""),
        ("eth0, mlx5_0:1", "eth0 mlx5_0:1", "eth0 mlx5_0:1"),
        ("mlx5_0", "mlx5_0:1 mlx5_0:2", "mlx5_0"),
        ("mlx5_[0-1]:1", "mlx5_0:1 mlx5_1:1", "mlx5_0:1 mlx5_1:1"),
        ("e*0,l?", "lo eth0 eth10", ""),
        ("^lo,mlx*", "eth0 eth10", ""),
        ("", "", ""),
    ] {
        let devices = with("NET_DEVICES", text).net_devices;
        let usable: Vec<_> = present.into_iter().filter(|name| devices.allows(name)).collect();
        assert_eq!(usable.join(" "), allowed, "{text}");
        assert_eq!(devices.named().join(" "), named, "{text}");
        assert_eq!(devices.is_all(), text == "ALL");
    }
}

#[test]
fn a_bad_value_is_refused_with_a_remedy_and_changes_nothing() {
    for (name, texts) in [
        ("UCX_RNDV_THRESH", &["", "k", "-1", "8x", "8,192", "8.192", "nan", "1e30", "far:1"][..]),
        ("UCX_KEEPALIVE_INTERVAL", &["0", "-1s", "5 days", "1,5s"]),
        ("UCX_TCP_PORT_RANGE", &["70000", "9-8", "1-", "a"]),
        ("UCX_TCP_AF_PRIO", &["", "ipx"]),
        ("UCX_TLS", &["", "^"]),
        ("UCX_NET_DEVICES", &["eth[3-1]", "eth[0-99999999]", "eth[0", "eth0,^lo"]),
        ("UCX_LOG_LEVEL", &["loud"]),
        ("FERROLANE_FAILOVER", &["maybe"]),
        ("FERROLANE_SHM_RING_SIZE", &["16K", "48K", "32M", "inf"]),
    ] {
        for text in texts {
            let error = Config::parse(format!("\n{name}={text}").as_bytes()).unwrap_err();
            let (cause, remedy) = error.split_once(" is not valid: ").unwrap();
            assert_eq!(cause, format!("ucx.conf, line 2: {name}='{text}'"));
            assert!(!remedy.is_empty());
        }
        let mut config = Config::default();
        assert_eq!(config.modify(name, texts[0]), Err(Status::INVALID_PARAM));
        assert_eq!(config, Config::default());
    }
}

#[test]
fn what_consumers_set_is_accepted_quietly() {
    let names = "MEMTYPE_COPY_ENABLE MAX_RMA_RAILS IB_PCI_RELAXED_ORDERING RC_FENCE \
        RC_GDA_NUM_CHANNELS MAX_HCA_PER_GPU RNDV_PIPELINE_ERROR_HANDLING ADDRESS_VERSION \
        MAX_COMPONENT_MDS MEMTYPE_CACHE RNDV_FRAG_MEM_TYPE PROTO_ENABLE DC_MLX5_TX_POLICY \
        MM_ERROR_HANDLING HANDLE_ERRORS CUDA_COPY_MAX_REG_RATIO TCP_CM_REUSEADDR";
    for name in names.split(' ') {
        assert_eq!(with(name, "1").inert[&format!("UCX_{name}")], "1");
        assert_eq!(warnings(&format!("UCX_{name}=1")), [""; 0]);
    }
    assert_eq!(Config::default().modify("NO_SUCH_THING", "1"), Err(Status::INVALID_PARAM));
}

#[test]
fn a_slip_gets_one_warning_with_the_nearest_name() {
    for (line, expected) in [
        ("UCX_TSL=tcp", "mean UCX_TLS?"),
        ("TLS=tcp", "mean UCX_TLS?"),
        ("UCX_NET_DEVICE=lo", "mean UCX_NET_DEVICES?"),
        ("UCX_RNDV_THRESHOLD=1", "mean UCX_RNDV_THRESH?"),
        ("UCX_IB_GID_INDX=3", "mean UCX_IB_GID_INDEX?"),
        ("UCX_FAILOVER=y", "mean FERROLANE_FAILOVER?"),
        ("FERROLANE_FALIOVER=y", "mean FERROLANE_FAILOVER?"),
        ("UCX_NOTHING_LIKE_IT=1", "docs/configuration.md"),
        ("UCX_TLS=sm,tpc", "mean tcp?"),
        ("UCX_TLS=sm,^tcp", "put ^ at the start"),
        ("UCX_TLS tcp", "line 1: 'UCX_TLS tcp' is ignored"),
    ] {
        let given = warnings(line);
        assert!(given.len() == 1 && given[0].contains(expected), "{line}: {given:?}");
    }
    assert_eq!(warnings("UCX_TSL=tcp\nUCX_WARN_UNUSED_ENV_VARS=n"), [""; 0]);
    assert_eq!(warnings("OSHMEM_UCX_TLS=tcp\nFERROLANE_BUILD_FOLDER=x"), [""; 0]);
}

#[test]
fn files_as_editors_save_them() {
    let mut expected = with("TLS", "sm,self");
    expected.modify("RNDV_THRESH", "intra:8k").unwrap();
    for text in [
        &b"UCX_TLS=sm,self\nUCX_RNDV_THRESH=intra:8k"[..],
        b"\xef\xbb\xbfUCX_TLS=sm,self\r\nUCX_RNDV_THRESH=intra:8k\r\n",
        b"UCX_TLS=sm,self\rUCX_RNDV_THRESH=intra:8k\r",
        b"# caf\xe9\n; two\n\n[one] # x\n\tucx_tls = sm,self ; y\nUCX_RNDV_THRESH: intra:8k # z",
        b"export UCX_TLS=\"sm,self\"\nUCX_RNDV_THRESH=overridden\nUCX_RNDV_THRESH='intra:8k'",
        b"UCX_TLS=sm,self\n[a]\nCPU vendor=AMD\nUCX_TLS=tcp\n[b]\nUCX_RNDV_THRESH=intra:8k",
        b"[any]\nCPU model=*\nUCX_TLS=sm,self\nUCX_RNDV_THRESH=intra:8k",
    ] {
        assert_eq!(Config::parse(text), Ok((expected.clone(), vec![])), "{}", text.escape_ascii());
    }
    assert!(warnings("U\0C\0X\0")[0].contains("save it as UTF-8"));
}

#[test]
fn lines_from_scripts_and_wikis_act_like_clean_ones() {
    let clean =
        Config::parse(b"UCX_TLS=sm,tcp\nUCX_NET_DEVICES=eth0\nFERROLANE_FAILOVER=y").unwrap();
    assert!(clean.0.failover && clean.1.is_empty());
    for text in [
        "export UCX_TLS=sm,tcp UCX_NET_DEVICES=eth0 FERROLANE_FAILOVER=y # all three",
        "export UCX_TLS='sm,tcp'; export UCX_NET_DEVICES=eth0;\nFERROLANE_FAILOVER=y;",
        "UCX_TLS = “sm,tcp”\nUCX_NET_DEVICES=‘eth0’\nFERROLANE_FAILOVER=y ; UCX_TLS=rc",
    ] {
        assert_eq!(Config::parse(text.as_bytes()).as_ref(), Ok(&clean), "{text}");
    }
    let (config, _) =
        Config::parse(b"UCX_PROFILE_FILE = 'run #1 UCX_TLS=x;' # it's quoted").unwrap();
    assert_eq!(config.inert["UCX_PROFILE_FILE"], "run #1 UCX_TLS=x;");
}
