//! Messages about a generated file, whose lines may have any length.

use crate::support::Folder;

fn table(items: usize) -> String {
    (0..items).map(|item| format!("{item}, ")).collect()
}

/// The source that the first row of carets stands under.
fn marked(report: &str) -> String {
    let lines: Vec<_> = report.lines().collect();
    let row = lines.iter().position(|line| line.contains('^')).unwrap();
    lines[row - 1].chars().zip(lines[row].chars()).filter(|&(_, mark)| mark == '^').map(|(shown, _)| shown).collect()
}

#[test]
fn an_error_in_a_long_line_shows_its_place_and_its_true_column() {
    let before = format!("/* é */ const TABLE = [{}", table(20_000));
    let folder = Folder::with(&[("k.kern", &format!("\n{before}oops, {}];\r\n", table(20_000)))]);
    let said = folder.sh("kern check k.kern").exits(1).err;
    assert!(said.len() < 1000 && said.contains(&format!("k.kern:2:{}", before.chars().count() + 1)), "{said}");
    assert_eq!(marked(&said), "oops");
}

#[test]
fn long_labels_names_and_neighbouring_lines_are_cut_too() {
    let (table, name) = (table(20_000), "é".repeat(50_000));
    for source in [
        format!("const A: f32 = [{table}];"),
        format!("const A: f32 = [\n{table}\n{table}\n];"),
        format!("const A = 1;\nconst B = [{table}];\nconst A = 2;"),
        format!("const A = {};", "a".repeat(50_000)),
        format!("const A = \"{name}"),
        format!("const A = [{table}"),
    ] {
        let said = Folder::with(&[("k.kern", &source)]).sh("kern check k.kern").exits(1).err;
        assert!(said.len() < 4000 && said.contains("k.kern:"), "{said}");
    }
}

#[test]
fn a_fault_and_a_kept_check_in_a_long_line_show_their_place() {
    let source = format!("kernel k(i: i64, y: out i64[1]) threads(1) {{ const T = [{}]; y[0] = T[i]; }}", table(2000));
    let folder = Folder::with(&[("k.kern", &source)]);
    let said = folder.sh("kern run k.kern i=2000 --backend cpu").exits(3).err;
    assert!(said.len() < 1000 && "T[i]".contains(&marked(&said)), "{said}");
    let source = source.replace("T[i]", "T[at[0]]").replace("i: i64", "at: i64[1]");
    folder.write("k.kern", source);
    let shown = folder.kern("bench k.kern at=5 --backend cpu --runs 1 --explain").out;
    assert!(shown.len() < 2000 && shown.contains("T[at[0]]"), "{shown}");
}
