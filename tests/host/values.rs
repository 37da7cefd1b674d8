//! Lists, generators and tables, and damaged files of every format.

use kern::data::{DataFile, DecimalMark, Format, ReadOptions, Value};
use kern::{Array, Result, Scalar};

use crate::support::{Folder, Random};

fn natural(value: Value, ty: Scalar) -> Result<Array> {
    let shape = value.shapes().remove(0);
    value.into_array(ty, &shape, &|_| {})
}

fn text(text: &str, ty: Scalar) -> Result<Array> {
    natural(Value::parse(text, &ReadOptions::default())?, ty)
}

fn table(bytes: impl AsRef<[u8]>, decimal: Option<DecimalMark>) -> Result<String> {
    let value = Value::from_bytes(Format::Csv, bytes.as_ref(), &ReadOptions { decimal, ..ReadOptions::default() })?;
    Ok(natural(value, Scalar::F64)?.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn text_takes_a_type_as_literals_do() {
    for (value, ty, shown) in [
        ("-0.0,nan,-inf,1e-3,7", Scalar::F32, "[-0.0, nan, -inf, 0.001, 7.0]"),
        ("[ 0xff , 0b11, 1_0, ]", Scalar::U8, "[255, 3, 10]"),
        ("18446744073709551615", Scalar::U64, "18446744073709551615"),
        ("-9223372036854775808,", Scalar::I64, "[-9223372036854775808]"),
        ("[1,2],[3,4]", Scalar::I8, "[[1, 2],\n [3, 4]]"),
        ("0.1,65504", Scalar::F16, "[0.1, 65500.0]"),
        ("range:1001", Scalar::I32, "[0, 1, 2, ..., 998, 999, 1000]"),
        ("ones:2", Scalar::Bool, "[true, true]"),
    ] {
        assert_eq!(text(value, ty).unwrap().to_string(), shown);
    }
    for (value, ty, words) in [
        ("1,256", Scalar::U8, "256 does not fit `u8` (at [1])"),
        ("2.0", Scalar::I32, "is a float"),
        ("70000", Scalar::F16, "does not fit"),
        ("1e999", Scalar::F64, "does not fit"),
        ("18446744073709551616", Scalar::U64, "does not fit"),
        ("1", Scalar::Bool, "`true` or `false`"),
        ("range:257", Scalar::U8, "256 does not fit"),
        ("[[1],[2,3]]", Scalar::I32, "ragged"),
        ("[1,2", Scalar::I32, "never closed"),
        ("1,,2", Scalar::I32, "missing"),
        ("--1", Scalar::I32, "not a number"),
        ("", Scalar::I32, "missing"),
        (&"[".repeat(100_000), Scalar::I32, "limit of 64"),
        ("zero:4", Scalar::I32, "`zeros:`"),
        ("zeros:4,4", Scalar::I32, "not a shape"),
        ("zeros:4000000000x4000000000x4", Scalar::I32, "limit"),
        ("zeros:1000000x1000000000", Scalar::I32, "not enough memory"),
        ("data.xlsx", Scalar::I32, "`.csv`"),
    ] {
        let error = text(value, ty).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn random_arrays_are_seeded_and_span_their_range() {
    for ty in [Scalar::F16, Scalar::BF16, Scalar::F32, Scalar::F64] {
        let values: Vec<_> = text("random:20000", ty).unwrap().scalars().map(|value| value.as_float()).collect();
        assert!(values.iter().all(|value| (0.0..1.0).contains(value)));
        assert!((values.iter().sum::<f64>() / 20000.0 - 0.5).abs() < 0.01);
    }
    let bytes = text("random:5000", Scalar::I8).unwrap();
    assert!([-128, 127].iter().all(|edge| bytes.as_slice::<i8>().unwrap().contains(edge)));
    let seeded = |name, seed| {
        natural(Value::parse("random:4", &ReadOptions { name, seed, ..ReadOptions::default() }).unwrap(), Scalar::U64)
            .unwrap()
    };
    assert!(seeded("x", 0) == seeded("x", 0) && seeded("x", 0) != seeded("y", 0) && seeded("x", 0) != seeded("x", 1));
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    let clean = "1234.5,-2\n0.25,4000\n";
    let utf16 = |unit: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let texts = [
        "\u{feff}1234.5,-2\r\n0.25,4000",
        "1234.5,-2\r0.25,4000\r",
        "Results for 2024\n\nwidth (mm),\"height, inner\"\n1234.5,-2\n,\n\n0.25,4000\n\n",
        "a;b\n1234,5;-2\n0,25;4000\n",
        "sep=|\n1234.5|-2|\n0.25|4000|\n",
        "1.234,5;−2\n0,25;4.000\n",
        "1\u{a0}234,5\t-2\n0,25\t4 000\n",
        "\"1,234.5\",\"-2\"\n\"0.25\",\"4,000\"\n",
        "\"1234,5\",-2\n\"0,25\",4000\n",
        "# saved by NumPy\n1.2345e+03   -2.0E+00\n  2.5e-01\t4e3 # last\n",
        "Run of 2024\n1234.5 -2\n.25 +4000\n",
        ", 1234.5, \"-2\",,\n, 0.25, 4000,,\n",
        ",a,b\n0,1234.5,-2\n1,0.25,4000\n",
        "Results,,\nUnnamed: 0,a,b\n0,1234.5,-2\n1,0.25,4000\n",
        "\ta\tb\n0\t1234.5\t-2\n1\t0.25\t4000\n",
        "\"\";\"a\";\"b\"\n\"1\";1234,5;-2\n\"2\";0,25;4000\n",
        "ratio,length\n,mm\n1234.5,-2\n0.25,4000\n",
    ];
    let encoded = [
        utf16(u16::to_le_bytes, &format!("\u{feff}{clean}")),
        utf16(u16::to_be_bytes, &format!("\u{feff}{clean}")),
        [b"gr\xf6\xdfe,b\n", clean.as_bytes()].concat(),
    ];
    assert_eq!(table(clean, None).unwrap(), "[[1234.5, -2.0], [ 0.25, 4000.0]]");
    for bytes in texts.map(Vec::from).into_iter().chain(encoded) {
        assert_eq!(
            table(&bytes, None).map_err(|error| error.to_string()),
            Ok(table(clean, None).unwrap()),
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn an_unclear_table_is_refused_with_its_line() {
    for (text, words) in [
        ("1,234;5\n", "`1,234` on line 1 may have a decimal mark"),
        ("1;2\n1.234;5\n", "`1.234` on line 2 may have a decimal mark"),
        ("1,5;2\n3.5;4\n", "mixes decimal marks"),
        ("1,2\n\n3\n", "line 3 has 1 columns"),
        ("1,2\n3,\n", "line 2, column 2 is empty"),
        ("1,2\n3,x\n", "line 2, column 2 is `x`"),
        ("1,oops\n3,4\n", "line 1, column 2"),
        ("N/A\n3\n", "line 1"),
        ("#DIV/0!\n3\n", "line 1"),
        ("50%\n3\n", "line 1"),
        ("$5\n3\n", "line 1"),
        ("####,1\n3,4\n", "line 1"),
        ("size\nabout 1.5\n3\n", "line 2, `about 1.5`, may be a title"),
        ("size\n1\n\"\"\n3\n", "line 3 is an empty cell"),
        ("size\n1,5\n3,25\n", "--decimal comma"),
        ("a,b\n1,\n2,\n", "line 2, column 2 is empty"),
        (",a,b\n3,1.5,2\n7,2.5,3\n", "column 1 has no name on line 1"),
        (",,a\n0,0,2\n1,0,3\n", "column 1 has no name on line 1"),
        (",0,1\n0,1.5,2\n1,2.5,3\n", "without its index and header"),
        (" a b\n0 1.5 2\n1 2.5 3\n", "line 1, `a b`, is one name short"),
        ("\"x\"\n\"1\" 1.5\n\"2\" 2.5\n", "one name short"),
        ("a b\n101,5 250,5\n303,5 450,5\n", "line 2 has a space in `5 250`"),
        ("1,5  -2,5\n", "--decimal comma"),
        ("1\u{a0}234,5\n2\u{a0}345,5\n", "--decimal comma"),
        ("101 250\t5\n303 450\t5\n", "`101 250` on line 1 may be one number or several"),
        ("1\0,\x002\0", "UTF-16"),
        ("", "it is empty"),
        ("a,b\n", "no row of numbers"),
        ("PK\x03\x04", "zip archive"),
    ] {
        let error = table(text, None).unwrap_err().to_string();
        assert!(error.contains(words), "{text:?}: {error}");
    }
    assert_eq!(table("1,234;5\n", Some(DecimalMark::Point)).unwrap(), "[1234.0, 5.0]");
    assert_eq!(table("1,234\n5\n", Some(DecimalMark::Comma)).unwrap(), "[1.234, 5.0]");
    assert_eq!(table("101,5 250,5\n", Some(DecimalMark::Comma)).unwrap(), "[101.5, 250.5]");
    assert_eq!(table("101,5 250,5\n", Some(DecimalMark::Point)).unwrap(), "[101.0, 5250.0, 5.0]");
    for (bytes, words) in [(&b"1;2\n1\xa0234;5\n"[..], "line 2 is not UTF-8"), (b"\xff\xfe1\x002", "is not UTF-16")] {
        let error = table(bytes, None).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_row_that_may_be_misread_gets_a_warning() {
    for (text, words) in [
        ("1,2\n5,6\n,\n3,4\n", "row on line 3;"),
        ("a;b\n;\n\n1;2\n\"\";\"\"\n", "rows on lines 2, 5;"),
        ("1\t2\n\t\n3\t4\n", "row on line 2;"),
        ("1 2\n \n3 4\n", "row on line 2;"),
        ("a\n\n1\n# no row\n\n2\n\n", "rows on lines 2, 5;"),
        ("\"1\"\n\n\"2\"\n", "row on line 2;"),
        ("0,1\n1.5,2.5\n", "if it is a header"),
        ("a,b\n7,1.5,2.5\n9,3.5,4.5\n", "one name short"),
        ("a,b,\n0,1.5,2.5\n1,3.5,4.5\n", ""),
        ("Title\n\"\"\nmass\n1.5\n2.5\n", ""),
        ("Title,\n,\na,b\n1,2\n\n3,4\n\n", ""),
        ("\n1\n2\n\n", ""),
        ("0,1\n2,3\n", ""),
    ] {
        let value = Value::from_bytes(Format::Csv, text.as_bytes(), &ReadOptions::default()).unwrap();
        let (shape, said) = (value.shapes().remove(0), std::cell::RefCell::new(String::new()));
        value.into_array(Scalar::F64, &shape, &|warning| said.borrow_mut().push_str(warning)).unwrap();
        let said = said.take();
        assert!(said.contains(words) && said.is_empty() == words.is_empty(), "{text:?}: {said}");
    }
}

#[test]
fn every_format_round_trips_and_survives_damage() {
    let (folder, random) = (Folder::with(&[]), &mut Random(7));
    let array = text("random:5x6", Scalar::U8).unwrap();
    for format in Format::ALL {
        let file = DataFile::parse(folder.path(&format!("x{}", format.extension())).to_str().unwrap()).unwrap();
        kern::data::save(&[("x", &file, &array)]).unwrap();
        let read = |bytes: &[u8]| natural(Value::from_bytes(format, bytes, &ReadOptions::default())?, Scalar::U8);
        let bytes = std::fs::read(&file.path).unwrap();
        assert_eq!(read(&bytes).unwrap(), array);

        let is_text = matches!(format, Format::Csv | Format::Tsv | Format::Txt);
        for len in 0..bytes.len() {
            assert!(read(&bytes[..len]).ok().is_none_or(|cut| is_text || cut == array), "{format:?} cut to {len}");
        }
        for _ in 0..1500 {
            let mut damaged = bytes.clone();
            damaged[random.below(bytes.len())] =
                if random.below(2) == 0 { random.bits() as u8 } else { random.pick(b"0919,([\"-") };
            let has_checksum = matches!(format, Format::Npz | Format::Png);
            assert!(read(&damaged).ok().is_none_or(|got| !has_checksum || got == array), "{format:?} is misread");
        }
    }
}

#[test]
fn a_hostile_npy_header_is_refused() {
    let nested = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    for shape in
        ["(99999999999, 99999999999)", "(0x7fffffffffff, 0x7fffffffffff)", "(-1,)", "(1000000000000000,)", &nested]
    {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n");
        let bytes = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
        assert_eq!(Value::from_bytes(Format::Npy, &bytes, &ReadOptions::default()).unwrap_err().exit_code(), 2);
    }
}
