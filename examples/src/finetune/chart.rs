//! The loss curve beside the confusion matrix, as SVG.

use std::collections::BTreeMap;

/// The width and height of each of the two plots, and where they begin.
const PLOT: f64 = 420.0;
const TOP: f64 = 50.0;
const CURVE_LEFT: f64 = 60.0;
const MATRIX_LEFT: f64 = 660.0;

/// A longer name would run into the other plot.
const MAX_NAME: usize = 14;

/// How many pictures there are of each true class and guess.
pub type Confusion = BTreeMap<(usize, usize), usize>;

/// The share of the pictures that were classified rightly, in percent.
pub fn accuracy(confusion: &Confusion) -> f64 {
    let right = confusion.iter().filter(|((truth, guess), _)| truth == guess).map(|(_, n)| n);
    100.0 * right.sum::<usize>() as f64 / confusion.values().sum::<usize>() as f64
}

/// `losses` has one for each step.
pub fn draw(losses: &[f32], classes: &[String], confusion: &Confusion) -> String {
    let header = r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1110 630" font-family="sans-serif" font-size="12">"#;
    let mut lines = vec![header.into(), r#"<rect width="1110" height="630" fill="white"/>"#.into()];
    lines.extend(curve(losses));
    lines.extend(matrix(classes, confusion));
    lines.join("\n") + "\n</svg>\n"
}

fn curve(losses: &[f32]) -> Vec<String> {
    let (bottom, most) = (TOP + PLOT, f64::from(losses.iter().copied().fold(0.01, f32::max)));
    let point = |(step, &loss): (usize, &f32)| {
        let x = CURVE_LEFT + PLOT * (step + 1) as f64 / losses.len() as f64;
        format!("{x:.1},{:.1}", bottom - PLOT * f64::from(loss) / most)
    };
    let points = Vec::from_iter(losses.iter().enumerate().map(point)).join(" ");
    let mut lines = frame(CURVE_LEFT, "The loss of each training step");
    lines.push(format!(r#"<polyline points="{points}" fill="none" stroke="steelblue"/>"#));
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let (loss, step) = (most * share, (losses.len() as f64 * share).round());
        lines.push(text(CURVE_LEFT - 6.0, bottom - PLOT * share, END, &format!("{loss:.2}")));
        lines.push(text(CURVE_LEFT + PLOT * share, bottom + 14.0, MIDDLE, &step.to_string()));
    }
    lines
}

fn matrix(classes: &[String], confusion: &Confusion) -> Vec<String> {
    let cell = PLOT / classes.len() as f64;
    let font = format!(r#"font-size="{:.2}""#, (0.4 * cell).min(12.0));
    let title =
        format!("Rows are the truth, and columns the guess: {:.2}% right", accuracy(confusion));
    let (mut lines, mut totals) = (frame(MATRIX_LEFT, &title), vec![0; classes.len()]);
    confusion.iter().for_each(|(&(truth, _), count)| totals[truth] += count);
    for (&(truth, guess), &count) in confusion {
        let (x, y) = (MATRIX_LEFT + cell * guess as f64, TOP + cell * truth as f64);
        let shade = 0.7 * (count as f64 / totals[truth] as f64).sqrt();
        let place = format!(r#"x="{x:.2}" y="{y:.2}" width="{cell:.2}" height="{cell:.2}""#);
        lines.push(format!(r#"<rect {place} fill="steelblue" opacity="{shade:.2}"/>"#));
        let style = format!("{MIDDLE} {font}");
        lines.push(text(x + cell / 2.0, y + cell / 2.0, &style, &count.to_string()));
    }
    for (index, class) in classes.iter().enumerate() {
        let (middle, mut name) = (cell * (index as f64 + 0.5), class.clone());
        if let Some((end, _)) = class.char_indices().nth(MAX_NAME) {
            name.replace_range(end.., "…");
        }
        lines.push(text(MATRIX_LEFT - 6.0, TOP + middle, &format!("{END} {font}"), &name));
        let (x, y) = (MATRIX_LEFT + middle, TOP + PLOT + 8.0);
        let turned = format!(r#"{END} {font} transform="rotate(-50 {x:.2} {y})""#);
        lines.push(text(x, y, &turned, &name));
    }
    lines
}

const END: &str = r#"text-anchor="end""#;
const MIDDLE: &str = r#"text-anchor="middle""#;

fn frame(left: f64, title: &str) -> Vec<String> {
    let place = format!(r#"x="{left}" y="{TOP}" width="{PLOT}" height="{PLOT}""#);
    let border = format!(r#"<rect {place} fill="none" stroke="gray"/>"#);
    vec![border, text(left + PLOT / 2.0, TOP - 18.0, MIDDLE, title)]
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let is_forbidden =
        |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let words = words.replace(is_forbidden, "\u{fffd}");
    format!(r#"<text x="{x:.2}" y="{y:.2}" dy="0.35em" {style}>{words}</text>"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_and_each_step_and_mistake_is_drawn() {
        let classes = ["<b>&\u{7}".into(), "猫".repeat(20)];
        let svg = draw(&[2.0, 1.0], &classes, &[((0, 0), 3), ((1, 0), 1)].into());
        assert!(svg.contains(">&lt;b&gt;&amp;\u{fffd}<"), "{svg}");
        assert!(svg.contains(&format!(">{}…<", "猫".repeat(MAX_NAME))), "{svg}");
        assert!(svg.contains(r#"points="270.0,50.0 480.0,260.0""#), "{svg}");
        assert!(svg.contains("75.00% right") && svg.contains(r#"<rect x="660.00" y="260.00""#));
    }
}
