//! What is compared with what.

use crate::race::Entry;

pub const NAMES: [&str; 7] = ["rows", "sweep", "mpi", "crowd", "failover", "threads", "scale"];

const ROWS: &str = "shm tag_lat 8 256 4096 65536 1048576; shm tag_stream 8 4096 65536 1048576 16777216; \
    shm am_lat 8; shm stream_lat 8; shm tag_deep 8; shm put_get 8; shm put_get_heap 65536; shm fetch_add 8; \
    shm fetch_add_heap 8; shm idle 8; shm startup 8; shm resident 8; tcp tag_lat 8 65536; \
    tcp tag_stream 8 65536 1048576; tcp put_get_heap 65536";
const SWEEP: &str = "0 1 49 333 1001 3001 8065 13001 31001 33001 50001 70001 131073 300001 530001 2000001 9000001 67108864";
const MPI_SIZES: [usize; 7] = [8, 256, 4096, 16384, 65536, 1 << 20, 8 << 20];
const FAILOVER: &str = "tcp tag_lat 8 65536; tcp tag_stream 8 65536 1048576";

/// The first entry is measured against the fastest of the others.
pub struct Row {
    pub name: String,
    pub entries: Vec<Entry>,
    pub once: bool,
}

pub struct Places {
    pub programs: String,
    pub ours: String,
    pub peer: String,
}

impl Places {
    fn ucp(&self, library: &str, transports: &str, case: &str, size: &str) -> Entry {
        let command = vec![format!("{}/ucp_cases", self.programs), case.into(), size.into()];
        let entry = Entry { command, ..Entry::default() };
        entry
            .with("LD_LIBRARY_PATH", library)
            .with("BENCH_LIBDIR", library)
            .with("UCX_TLS", transports)
    }

    fn own(&self, link: &str, case: &str, size: &str) -> Entry {
        self.ucp(&self.ours, if link == "shm" { "sm,self" } else { "tcp" }, case, size)
    }

    /// The peer gets the better of its two set-ups for shared memory.
    fn against_peer(&self, link: &str, case: &str, size: &str) -> Vec<Entry> {
        let set_ups: &[&str] = if link == "shm" { &["sm,self", "posix,self"] } else { &["tcp"] };
        let rivals = set_ups.iter().map(|transports| self.ucp(&self.peer, transports, case, size));
        [self.own(link, case, size)].into_iter().chain(rivals).collect()
    }

    fn open_mpi(&self, ranks: usize, case: &str, size: usize) -> Row {
        let placement = if ranks > 2 {
            "--oversubscribe --bind-to none"
        } else {
            "--use-hwthread-cpus --bind-to hwthread"
        };
        let entry = |library: &str, pml: &str| {
            let launcher = format!(
                "mpirun.openmpi --allow-run-as-root -n {ranks} {placement} --mca pml {pml}"
            );
            let program = [format!("{}/mpi_cases", self.programs), case.into(), size.to_string()];
            let command = launcher.split(' ').map(String::from).chain(program).collect();
            Entry { command, ..Entry::default() }.with("LD_LIBRARY_PATH", library)
        };
        let ucx = "ucx --mca pml_ucx_tls any --mca pml_ucx_devices any";
        let mut entries = vec![entry(&self.ours, ucx), entry(&self.peer, ucx)];
        entries.extend((ranks == 2).then(|| entry(&self.peer, "ob1 --mca btl self,vader")));
        Row { name: format!("{ranks} ranks {case} {size}"), entries, once: false }
    }

    fn tenfold(&self, case: &str, count: usize) -> Row {
        let entries =
            [10 * count, count].map(|count| self.own("shm", case, "8").with("BENCH_SCALE", count));
        Row {
            name: format!("{case} {count} to {}", 10 * count),
            entries: entries.into(),
            once: false,
        }
    }

    /// The titles of the two columns, and the rows.
    pub fn section(&self, name: &str) -> ([&'static str; 2], Vec<Row>) {
        match name {
            "rows" => (
                ["ours", "peer"],
                rows(ROWS, |link, case, size| self.against_peer(link, case, size)),
            ),
            "sweep" => {
                let table = ["shm tag_lat", "shm tag_stream", "tcp tag_lat", "tcp tag_stream"]
                    .map(|case| format!("{case} {SWEEP}"));
                let touching = |link: &str, case: &str, size: &str| {
                    self.against_peer(link, case, size)
                        .into_iter()
                        .map(|entry| entry.with("BENCH_TOUCH", 1))
                        .collect()
                };
                (["ours", "peer"], rows(&table.join(";"), touching))
            }
            "mpi" => {
                let pairs = ["lat", "stream"]
                    .into_iter()
                    .flat_map(|case| MPI_SIZES.map(|size| self.open_mpi(2, case, size)));
                (["ours", "best other"], pairs.collect())
            }
            "failover" => {
                let both = |link: &str, case: &str, size: &str| {
                    ["y", "n"]
                        .map(|on| self.own(link, case, size).with("FERROLANE_FAILOVER", on))
                        .into()
                };
                (["failover", "plain"], rows(FAILOVER, both))
            }
            "threads" => {
                let both = |link: &str, case: &str, size: &str| {
                    vec![
                        self.own(link, case, size).with("BENCH_MULTI", 1),
                        self.own(link, case, size),
                    ]
                };
                (["MULTI", "SINGLE"], rows("shm post_cancel 8; shm idle 8; shm tag_stream 8", both))
            }
            "crowd" => {
                let threaded = |link: &str, case: &str, size: &str| {
                    let entries = self.against_peer(link, case, size).into_iter();
                    entries.map(|entry| entry.with("BENCH_MULTI", 1)).collect()
                };
                let mut rows = rows("shm beside_progress 8", threaded);
                rows.extend([8, 65536].map(|size| self.open_mpi(8, "all_to_all", size)));
                (["ours", "peer"], rows)
            }
            _ => {
                let cases = [("tag_deep", 10_000), ("idle_endpoints", 1000), ("lat_with_peers", 6)];
                (["tenfold", "base"], cases.map(|(case, count)| self.tenfold(case, count)).into())
            }
        }
    }
}

/// `table` lists a link, a case and its sizes, again and again with `;` between.
fn rows(table: &str, entries: impl Fn(&str, &str, &str) -> Vec<Entry>) -> Vec<Row> {
    let mut rows = Vec::new();
    for line in table.split(';') {
        let [link, case, sizes @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        let once = ["startup", "resident"].contains(case);
        rows.extend(sizes.iter().map(|size| Row {
            name: format!("{link} {case} {size}"),
            entries: entries(link, case, size),
            once,
        }));
    }
    rows
}
