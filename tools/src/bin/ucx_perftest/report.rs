//! Results as a table, CSV or JSON. The columns are UCX's.

use ferrolane_tools::printable;
use serde_json::json;

use crate::catalog::{Layer, Test};
use crate::meter::Figures;
use crate::options::{Run, Style};
use crate::spec::Spec;

const RULE: &str = "+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+";
const TOP: &str = "+--------------+--------------+------------------------------+---------------------+-----------------------+";

pub struct Report {
    pub style: Style,
    pub label_titles: Vec<String>,
}

/// What a server says about the test that its client asked for.
pub fn describe(spec: &Spec, test: Test) {
    let layer = if test.layer == Layer::Protocol { "UCP" } else { "transport" };
    let facts = [
        ("API:", layer.to_owned()),
        ("Test:", format!("{}: {}", test.name, test.summary)),
        ("Message size:", spec.length().to_string()),
        ("Window size:", spec.window(test).to_string()),
    ];
    println!("+{}+", "-".repeat(RULE.len() - 2));
    facts.iter().for_each(|(name, value)| println!("| {name:<14}{value:<91}|"));
}

impl Report {
    pub fn is_table(&self) -> bool {
        !self.style.csv && !self.style.json
    }

    pub fn header(&self, first: Test) {
        let rank = self.style.rank;
        if self.style.csv {
            println!(
                "{}iterations,{rank:.1}_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr{}",
                leading_cells(&self.label_titles),
                if self.style.lanes { ",lanes" } else { "" }
            );
        } else if self.is_table() {
            let time = if first.ping_pong { "latency (usec)" } else { "overhead (usec)" };
            let stage = if self.style.final_only { "Test" } else { "Stage" };
            let percentile = format!("{rank:.1}%ile");
            println!(
                "{TOP}\n|{0:14}|{0:14}|{time:^30}|   bandwidth (MB/s)  |  message rate (msg/s) |",
                ""
            );
            println!(
                "{RULE}\n|{stage:^14}| # iterations |{percentile:^10}| average | overall |  average |  overall |  average  |  overall  |\n{RULE}"
            );
        }
    }

    pub fn begin(&self, run: &Run) {
        if self.is_table() && !self.style.final_only && !run.labels.is_empty() {
            let name = printable(&run.labels.join("/"));
            println!("+{name}{}", RULE.get(1 + name.chars().count()..).unwrap_or("+"));
        }
    }

    pub fn running(&self, run: &Run, thread: usize, figures: Figures) {
        if !self.style.final_only {
            self.row(run, Some(thread), figures, &[]);
        }
    }

    pub fn last(&self, run: &Run, figures: Figures, lanes: &[String]) {
        self.row(run, None, figures, lanes);
    }

    fn row(&self, run: &Run, thread: Option<usize>, figures: Figures, lanes: &[String]) {
        let Figures {
            iterations, percentile_lat, avg_lat, overall_lat, avg_bw, overall_bw, ..
        } = figures;
        let (avg_mr, overall_mr) =
            (figures.avg_mr.round() as u64, figures.overall_mr.round() as u64);
        if self.style.json {
            let mut object = json!(figures);
            let about = [
                ("test", json!(run.spec.test)),
                ("labels", json!(run.labels)),
                ("size", json!(run.spec.length())),
                ("threads", json!(run.spec.threads)),
                ("thread", json!(thread)),
                ("final", json!(thread.is_none())),
                ("percentile_rank", json!(self.style.rank)),
                ("checked", json!(run.spec.check)),
                ("lanes", json!(lanes)),
            ];
            about.into_iter().for_each(|(name, value)| object[name] = value);
            return println!("{object}");
        }
        if self.style.csv {
            let lanes = if self.style.lanes {
                format!(",{}", cell(&lanes.join(" ")))
            } else {
                String::new()
            };
            return println!(
                "{}{iterations},{percentile_lat:.3},{avg_lat:.3},{overall_lat:.3},{avg_bw:.2},{overall_bw:.2},{avg_mr},{overall_mr}{lanes}",
                leading_cells(&run.labels)
            );
        }
        let stage = match thread {
            Some(thread) => format!("[thread {thread}]"),
            None if self.style.final_only => printable(&run.labels.join("/")),
            None => "Final:".into(),
        };
        let [iterations, avg_mr, overall_mr] =
            [iterations, avg_mr, overall_mr].map(|n| self.count(n));
        // UCX shows only the overall columns for a group of threads.
        let is_group = thread.is_none() && run.spec.threads > 1;
        let [percentile_lat, avg_lat, avg_bw, avg_mr] = [
            format!("{percentile_lat:.3}"),
            format!("{avg_lat:.3}"),
            format!("{avg_bw:.2}"),
            avg_mr,
        ]
        .map(|text| if is_group { String::new() } else { text });
        let lanes = if self.style.lanes {
            printable(&format!("  {}", lanes.join(" ")))
        } else {
            String::new()
        };
        println!(
            "{stage:<14} {iterations:>13} {percentile_lat:>10} {avg_lat:>9} {overall_lat:>9.3} {avg_bw:>11} {overall_bw:>10.2} {avg_mr:>11} {overall_mr:>11}{lanes}"
        );
    }

    fn count(&self, number: u64) -> String {
        match number {
            1000.. if self.style.grouped => {
                format!("{},{:03}", self.count(number / 1000), number % 1000)
            }
            _ => number.to_string(),
        }
    }
}

fn leading_cells(texts: &[String]) -> String {
    texts.iter().map(|text| cell(text) + ",").collect()
}

/// A spreadsheet must not take a name for a formula.
fn cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = format!("{guard}{}", printable(text));
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
