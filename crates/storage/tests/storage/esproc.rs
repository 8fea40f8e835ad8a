//! The btx of esProc, from bytes that are built here.

use cursorx_core::{Cursor, Result};
use cursorx_storage::{Destination, Export, Files};

use crate::rows::*;

/// A file of the one field `x`. With `block_rows` it is segmented.
fn btx(values: &[Vec<u8>], block_rows: Option<usize>) -> Vec<u8> {
    let mut bytes = [
        b"rqtbx".as_slice(),
        &[if block_rows.is_some() { 0x10 } else { 0x50 }],
        &[0; 4],
        &(values.len() as u64).to_be_bytes(),
    ]
    .concat();
    let names = [0x81, 0xC1, b'x'];
    if let Some(rows) = block_rows {
        let blocks = values.len().div_ceil(rows);
        bytes.extend(
            [[0; 16].as_slice(), &(blocks as u32 - 1).to_be_bytes(), &(blocks as u32 + 1).to_be_bytes()].concat(),
        );
        let mut end = bytes.len() + 8 * (blocks + 1) + names.len();
        for block in values.chunks(rows) {
            end += block.concat().len();
            bytes.extend((end as u64).to_be_bytes());
        }
        // A slot that is not in use may hold anything.
        bytes.extend([0xEE; 8]);
    }
    [bytes, names.into(), values.concat()].concat()
}

fn int(value: i32) -> Vec<u8> {
    [[0x11].as_slice(), &value.to_be_bytes()].concat()
}

fn read(bytes: &[u8], (k, n): (u64, u64)) -> Result<Vec<String>> {
    let file = tempfile::Builder::new().suffix("theirs.btx").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let table = job().file(&file).segment(k, n).cursor().and_then(Cursor::collect)?;
    (0..table.len()).map(|row| Ok(table.value(row, "x")?.to_string())).collect()
}

#[test]
fn each_form_of_value_is_read() {
    let two_to_128 = [[0x20, 1, 17, 0xFF].as_slice(), &[0; 16]].concat();
    let forms: &[(&[u8], &str)] = &[
        (&[0x00], "null"),
        (&[0x01], "true"),
        (&[0x87], "7"),
        (&[0x92, 0x01], "513"),
        (&[0x10, 0xFF, 0xFF], "65535"),
        (&[0x13, 0xFF, 0xFF, 0xFF, 0xFE], "-2"),
        (&[0x15, 0x40, 0x1D], "0.29"),
        (&[0x16, 0xC0, 0, 0, 3], "300.0"),
        (&[0x20, 2, 2, 0xFF, 0x38], "-2.00"),
        (&two_to_128, "-34028236692093846346337460743176821145.6"),
        (&[0xAB], "B"),
        (&[0xB2, 0x04, 0x2F], "042"),
        (&[0x21, 0x82, b'h', b'i'], "hi"),
        (&[0xC8, 0xC0, 0x80, 0xED, 0xA0, 0xBD, 0xED, 0xB8, 0x80], "\0😀"),
        (&[0x30, 0, 31], "2000-02-01"),
        (&[0x31, 0, 1, 0x43, 0x70], "1999-12-31"),
        (&[0x33, 0, 0], "18:12:16"),
        (&[0x35, 0, 0, 0, 1], "1969-12-31 23:59:59"),
        (&[0x22, 0x82, 0x81, 0x00], "[1,null]"),
        (&[0x23, 0x81, 0xAA, 0x82, 0x81, 0x82], r#"[{"A":1},{"A":2}]"#),
    ];
    for (bytes, expected) in forms {
        assert_eq!(read(&btx(&[bytes.to_vec()], None), (1, 1)).unwrap(), [*expected]);
    }
}

#[test]
fn a_field_of_mixed_types_widens() {
    for (last, expected) in [(vec![0x15, 0x40, 0x32], ["0.0", "0.5"]), (vec![0xC1, b'z'], ["0", "z"])] {
        let values: Vec<_> = (0..20_000).map(int).chain([last]).collect();
        let found = read(&btx(&values, None), (1, 1)).unwrap();
        assert_eq!([&found[0], &found[20_000]], expected);
    }
}

#[test]
fn segments_are_whole_blocks_with_the_larger_ones_last() {
    let bytes = btx(&(0..70).map(int).collect::<Vec<_>>(), Some(10));
    let segments = |count| (1..=count).map(|k| read(&bytes, (k, count)).unwrap()).collect::<Vec<_>>();
    assert_eq!(segments(3).iter().map(Vec::len).collect::<Vec<_>>(), [20, 20, 30]);
    assert_eq!(segments(9).concat(), (0..70).map(|value| value.to_string()).collect::<Vec<_>>());
}

#[test]
fn damage_is_an_error() {
    for block_rows in [None, Some(2)] {
        let bytes = btx(&(0..5).map(int).collect::<Vec<_>>(), block_rows);
        (0..bytes.len()).for_each(|len| assert_error(read(&bytes[..len], (1, 1)), &["theirs.btx"]));
    }
    for value in [vec![0x70], vec![0x22, 0x11, 0x7F, 0xFF, 0xFF, 0xFF], [0x22, 0x81].repeat(10_000), vec![0xC1, 0xFF]] {
        assert_error(read(&btx(&[value], None), (1, 1)), &["theirs.btx"]);
    }
}

#[test]
fn what_cannot_be_done_is_refused_with_the_line_that_converts() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let [bin, table] = ["t.btx", "t.ctx"].map(|name| folder.path().join(name));
    std::fs::write(&bin, btx(&[int(1)], None)).unwrap();
    assert_error(job.file(&bin).cursor().unwrap().export(Destination::new(&bin).append()), &["esProc", "export@b"]);
    std::fs::write(&table, b"rqdwgtc\0\x10\0\0").unwrap();
    assert_error(job.file(&table).cursor(), &["esProc", "export@b"]);
}
