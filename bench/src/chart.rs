//! The sweep as an SVG chart: latency and bandwidth by size, on logarithmic axes.

use std::fmt::Write;

const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 240.0;
const MARGIN: f64 = 60.0;
const SIZES: [(u32, &str); 6] =
    [(0, "1 B"), (5, "32 B"), (10, "1 KiB"), (15, "32 KiB"), (20, "1 MiB"), (25, "32 MiB")];
const LARGEST_SIZE: f64 = 26.0;
const CONTENDERS: [(&str, &str); 2] = [("Ferrolane", "#c2410c"), ("UCX", "#475569")];
const LINKS: [(&str, &str, &str); 2] = [("shm", "shared memory", "none"), ("tcp", "TCP", "5 3")];

/// A row's name, such as `shm tag_lat 49`, and both contenders' nanoseconds.
pub type Point<'a> = (&'a str, [f64; 2]);

struct Panel {
    title: &'static str,
    case: &'static str,
    /// The powers of ten at the bottom and the top.
    decades: [i32; 2],
    value: fn(bytes: f64, nanoseconds: f64) -> f64,
}

const PANELS: [Panel; 2] = [
    Panel { title: "Latency, µs", case: "tag_lat", decades: [-2, 5], value: |_, ns| ns / 1e3 },
    Panel {
        title: "Streaming, GB/s",
        case: "tag_stream",
        decades: [-4, 2],
        value: |bytes, ns| bytes / ns,
    },
];

impl Panel {
    fn y(&self, decade: f64) -> f64 {
        let [bottom, top] = self.decades.map(f64::from);
        HEIGHT * (top - decade) / (top - bottom)
    }

    fn line(&self, points: &[Point<'_>], link: &str, contender: usize) -> String {
        let place = |(name, costs): &Point<'_>| {
            let size = name.strip_prefix(&format!("{link} {} ", self.case))?;
            let bytes = size.parse::<f64>().ok().filter(|&bytes| bytes > 0.0)?;
            let y = self.y((self.value)(bytes, costs[contender]).log10());
            Some(format!("{:.0},{y:.0} ", WIDTH * bytes.log2() / LARGEST_SIZE))
        };
        points.iter().filter_map(place).collect()
    }

    fn draw(&self, svg: &mut String, points: &[Point<'_>]) {
        _ = writeln!(svg, r#"<text y="-12" font-weight="bold">{}</text>"#, self.title);
        for decade in self.decades[0]..=self.decades[1] {
            let (y, digits) = (self.y(decade.into()), (-decade).max(0) as usize);
            _ = writeln!(
                svg,
                r##"<path d="M0 {y:.0}h{WIDTH}" stroke="#ddd"/><text x="-6" y="{y:.0}" dy="4" text-anchor="end">{:.digits$}</text>"##,
                10_f64.powi(decade)
            );
        }
        for (power, label) in SIZES {
            let (x, y) = (WIDTH * f64::from(power) / LARGEST_SIZE, HEIGHT + 18.0);
            _ = writeln!(svg, r#"<text x="{x:.0}" y="{y}" text-anchor="middle">{label}</text>"#);
        }
        for (link, _, dashes) in LINKS {
            for (contender, (_, colour)) in CONTENDERS.iter().enumerate().rev() {
                let line = self.line(points, link, contender);
                _ = writeln!(svg, r#"<polyline points="{line}" {}/>"#, stroke(colour, dashes));
            }
        }
    }
}

fn stroke(colour: &str, dashes: &str) -> String {
    format!(r#"fill="none" stroke="{colour}" stroke-width="1.5" stroke-dasharray="{dashes}""#)
}

pub fn draw(points: &[Point<'_>]) -> String {
    let (width, height) = (2.0 * (WIDTH + MARGIN) + 20.0, HEIGHT + 95.0);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
"#
    );
    for (panel, left) in PANELS.iter().zip([MARGIN, WIDTH + 2.0 * MARGIN]) {
        _ = writeln!(svg, r#"<g transform="translate({left} 32)">"#);
        panel.draw(&mut svg, points);
        svg.push_str("</g>\n");
    }
    let keys = LINKS.iter().flat_map(|link| CONTENDERS.map(|contender| (link, contender)));
    for (((_, link, dashes), (name, colour)), place) in keys.zip(0..) {
        let (x, y) = (MARGIN + 195.0 * f64::from(place), height - 18.0);
        _ = writeln!(
            svg,
            r#"<path d="M{x} {y}h22" {}/><text x="{x}" y="{y}" dx="27" dy="4">{name}, {link}</text>"#,
            stroke(colour, dashes)
        );
    }
    svg + "</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_lies_at_its_size_and_value() {
        let points = [
            ("shm tag_lat 0", [1.0; 2]),
            ("shm tag_lat 8192", [10.0, 1e8]),
            ("tcp tag_lat 1", [1.0; 2]),
        ];
        assert_eq!(PANELS[0].line(&points, "shm", 0), "170,240 ");
        assert_eq!(PANELS[0].line(&points, "shm", 1), "170,0 ");
        assert_eq!(PANELS[1].line(&[("tcp tag_stream 1", [0.01, 1.0])], "tcp", 0), "0,0 ");
    }
}
