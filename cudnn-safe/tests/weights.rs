//! Reading and writing safetensors files, which needs no GPU.

use std::{fmt::Debug, fs};

use cudnn_safe::{
    AnyArray, DataType, ErrorKind, Layout, Result, Storable, bf16, f16,
    weights::{Weights, Writer},
};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

const FIRST: Layout = Layout::ChannelsFirst;

/// A vector `x`, as the format's own crate saves it.
fn vector(dtype: Dtype, data: &[u8]) -> Weights {
    let x = TensorView::new(dtype, vec![data.len() * 8 / dtype.bitsize()], data).unwrap();
    Weights::from_bytes(safetensors::serialize([("x", x)], None).unwrap()).unwrap()
}

fn read<T: Storable>(weights: &Weights) -> Result<Vec<T>> {
    weights.values("x", weights.dims("x")?, FIRST)
}

fn array<T: Storable>(values: &[T]) -> AnyArray {
    AnyArray::new([values.len()], FIRST, values).unwrap()
}

fn bytes(writer: &Writer) -> Vec<u8> {
    let mut bytes = Vec::new();
    writer.write_to(&mut bytes).map(|()| bytes).unwrap()
}

/// A number under each name.
fn numbered(names: &[&str]) -> Writer<'static> {
    let mut writer = Writer::new();
    for (number, name) in (0..).zip(names) {
        writer.array(*name, &array(&[number]));
    }
    writer
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T>, says: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(says), "{error}");
}

#[test]
fn each_type_of_the_format_is_read_exactly() {
    use DataType::*;

    let nan = f64::NAN;
    let types: [(Dtype, &[u8], DataType, &[f64]); 18] = [
        (Dtype::F16, &[0, 0x3e, 0, 0xc0], F16, &[1.5, -2.0]),
        (Dtype::BF16, &[0xc0, 0x3f], Bf16, &[1.5]),
        (Dtype::F32, &[0, 0, 0xc0, 0x3f], F32, &[1.5]),
        (Dtype::F64, &0.1_f64.to_le_bytes(), F64, &[0.1]),
        (Dtype::BOOL, &[0, 1, 7], Bool, &[0.0, 1.0, 1.0]),
        (Dtype::U8, &[255], U8, &[255.0]),
        (Dtype::I8, &[255], I8, &[-1.0]),
        (Dtype::U16, &[0, 255], I32, &[65_280.0]),
        (Dtype::I16, &[0, 255], I32, &[-256.0]),
        (Dtype::U32, &[255; 4], I64, &[4_294_967_295.0]),
        (Dtype::I32, &[255; 4], I32, &[-1.0]),
        (Dtype::U64, &7_u64.to_le_bytes(), I64, &[7.0]),
        (Dtype::I64, &[255; 8], I64, &[-1.0]),
        (Dtype::F8_E4M3, &[0x01, 0x38, 0xfe, 0x7f], F16, &[1.0 / 512.0, 1.0, -448.0, nan]),
        (Dtype::F8_E5M2, &[0x3c, 0x7b, 0xfc], F16, &[1.0, 57_344.0, f64::NEG_INFINITY]),
        (Dtype::F8_E4M3FNUZ, &[0x01, 0x40, 0x7f, 0x80], F16, &[1.0 / 1024.0, 1.0, 240.0, nan]),
        (Dtype::F8_E5M2FNUZ, &[0x01, 0xff, 0x80], F16, &[1.0 / 131_072.0, -57_344.0, nan]),
        (Dtype::F8_E8M0, &[0, 128, 255], F32, &[f64::from(f32::MIN_POSITIVE) / 2.0, 2.0, nan]),
    ];
    for (dtype, data, holder, expected) in types {
        let weights = vector(dtype, data);
        let array = weights.array("x").unwrap();
        assert_eq!(array.data_type(), holder, "{dtype}");
        for values in [array.to_vec(FIRST), read::<f64>(&weights).unwrap()] {
            assert_eq!(format!("{values:?}"), format!("{expected:?}"), "{dtype}");
        }
    }
    let error = vector(Dtype::C64, &[0; 8]).array("x").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("tensor x") && error.to_string().contains("C64"), "{error}");
}

#[test]
fn a_conversion_may_round_but_never_overflows_wraps_or_truncates() {
    let single = |value: f32| vector(Dtype::F32, &value.to_le_bytes());
    let long = |value: i64| vector(Dtype::I64, &value.to_le_bytes());
    assert_eq!(read::<f16>(&single(0.1)).unwrap(), [f16::from_f32(0.1)]);
    assert_eq!(read::<f16>(&single(f32::NEG_INFINITY)).unwrap(), [f16::NEG_INFINITY]);
    assert!(read::<bf16>(&single(f32::NAN)).unwrap()[0].is_nan());
    assert_eq!(read::<i8>(&single(-128.0)).unwrap(), [-128]);
    assert_eq!(read::<i8>(&long(-1)).unwrap(), [-1]);
    assert_eq!(read::<bool>(&long(1)).unwrap(), [true]);
    assert_eq!(read::<i64>(&long(i64::MAX)).unwrap(), [i64::MAX]);

    assert_refused(
        read::<f16>(&single(1e5)),
        "100000.0, which f16 does not\n  fix: read it as f32",
    );
    assert_refused(read::<bf16>(&single(f32::MAX)), "which bf16 does not");
    assert_refused(read::<f32>(&vector(Dtype::F64, &1e39_f64.to_le_bytes())), "which f32 does not");
    assert_refused(read::<f16>(&long(100_000)), "which f16 does not");
    for value in [0.5, f32::NAN, f32::INFINITY, 2.0_f32.powi(63)] {
        assert_refused(read::<i64>(&single(value)), "which i64 does not");
    }
    assert_refused(read::<i32>(&long(1 << 31)), "which i32 does not");
    assert_refused(read::<bool>(&long(2)), "which bool does not");
    assert_refused(read::<f64>(&vector(Dtype::U64, &[255; 8])), "18446744073709551615");
}

#[test]
fn a_tensor_of_several_chunks_is_read_into_either_layout() -> Result<()> {
    let dims = [2, 3, 150, 101];
    let values = Vec::from_iter(0..dims.iter().product::<usize>() as i32);
    let x = AnyArray::new(dims, FIRST, &values)?;
    let weights = Weights::from_bytes(bytes(numbered(&["a"]).array("x", &x)))?;
    for layout in [FIRST, Layout::ChannelsLast] {
        assert!(weights.values::<f32>("x", dims, layout)? == x.to_vec::<f32>(layout));
    }
    Ok(())
}

#[test]
fn a_scope_has_the_names_under_its_prefix() -> Result<()> {
    let names = ["layers.1.bias", "layers.1.fc.bias", "layers.10.bias", "layers_norm", "head"];
    let weights = Weights::from_bytes(bytes(&numbered(&names)))?;
    for scope in [weights.scope("layers").scope(1), weights.scope("").scope("layers.1.")] {
        assert!(scope.names().eq(["bias", "fc.bias"]), "{scope:?}");
        assert!(scope.contains("fc.bias") && !scope.contains("head"));
        assert_eq!(scope.array("fc.bias")?, array(&[1]));
    }
    assert_eq!(weights.names().count(), 5);
    Ok(())
}

#[test]
fn a_missing_name_or_a_wrong_shape_is_named_in_full() -> Result<()> {
    let weights = Weights::from_bytes(bytes(&numbered(&["module.fc.weight", "norm.weight"])))?;
    assert_refused(weights.dims("fc.weight"), "similar names: module.fc.weight");
    assert_refused(
        weights.scope("norm").array("wieght"),
        "the tensor norm.wieght is missing from the given bytes\n  similar names: norm.weight",
    );
    assert_refused(weights.dims("q"), "no name is similar; the first of 2 is module.fc.weight");
    assert_refused(
        weights.scope("norm").values::<f32>("weight", [1, 1], FIRST),
        "the tensor norm.weight of the given bytes is [1], but must be [1, 1]",
    );
    assert_refused(Weights::from_bytes(bytes(&Writer::new()))?.dims("x"), "no tensors at all");
    Ok(())
}

#[test]
fn what_is_saved_comes_back_and_the_formats_own_crate_reads_it() -> Result<()> {
    let arrays = [
        ("bool", array(&[true, false, true])),
        ("i8", array(&[-3_i8])),
        ("u8", array(&[200_u8])),
        ("f16", array(&[f16::MIN_POSITIVE_SUBNORMAL])),
        ("bf16", array(&[bf16::MAX])),
        ("i32", array(&[i32::MIN])),
        ("\"重み\"\n", AnyArray::new([2, 0, 3], FIRST, &[0_f32; 0])?),
        ("f32", array(&[0.1_f32, -0.0])),
        ("i64", AnyArray::new([], FIRST, &[i64::MAX])?),
        ("f64", array(&[0.1])),
    ];
    let [mut forwards, mut backwards] = [Writer::new(), Writer::new()];
    for (first, last) in arrays.iter().zip(arrays.iter().rev()) {
        forwards.array(first.0, &first.1).metadata(first.0, "text");
        backwards.array(last.0, &last.1).metadata(last.0, "text");
    }
    let file = bytes(&forwards);
    assert_eq!(file, bytes(&backwards));

    let (weights, theirs) = (Weights::from_bytes(file.clone())?, SafeTensors::deserialize(&file));
    for (name, array) in &arrays {
        assert_eq!((&weights.array(name)?, weights.metadata()[*name].as_str()), (array, "text"));
        let view = theirs.as_ref().unwrap().tensor(name).unwrap();
        let offset = view.data().as_ptr().addr() - file.as_ptr().addr();
        assert_eq!((view.shape(), offset % array.data_type().bytes()), (array.dims(), 0));
    }
    Ok(())
}

#[test]
fn saving_replaces_a_file_whole_or_not_at_all() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    numbered(&["old"]).save(&path)?;
    assert_refused(numbered(&["x", "x"]).save(&path), "two tensors are called x");
    assert_refused(numbered(&["__metadata__"]).save(&path), "no tensor may be called");
    assert_refused(numbered(&[]).save(path.join("below")), "saving ");
    assert!(Weights::open(&path)?.names().eq(["old"]));
    numbered(&["new"]).save(&path)?;
    assert!(Weights::open(&path)?.names().eq(["new"]));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_saved_file_has_the_usual_permissions_or_those_that_it_had() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let [saved, plain] = ["saved", "plain"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    Writer::new().save(&saved)?;
    assert_eq!(mode(&saved), mode(&plain));
    fs::set_permissions(&saved, fs::Permissions::from_mode(0o600)).unwrap();
    Writer::new().save(&saved)?;
    assert_eq!(mode(&saved), 0o600);
    Ok(())
}

#[test]
fn several_files_are_read_as_one_unless_they_share_a_name() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["1", "2"].map(|name| folder.path().join(name));
    numbered(&["a"]).save(&first)?;
    numbered(&["b", "c"]).save(&second)?;
    let weights = Weights::open_all([&first, &second])?;
    assert_eq!([weights.array("a")?, weights.array("c")?], [array(&[0]), array(&[1])]);
    assert_refused(Weights::open_all([&first, &first]), "the tensor a is in both");
    assert_refused(Weights::open_all([""; 0]), "is empty");
    Ok(())
}

#[test]
fn a_file_that_is_cut_lengthened_or_changed_anywhere_never_panics() {
    let whole = bytes(numbered(&["a", "b"]).metadata("format", "pt"));
    for at in 0..whole.len() {
        let says = if at <= 8 { "has only" } else { "cut short" };
        assert_refused(Weights::from_bytes(whole[..at].to_vec()), says);
        for byte in [0, b'0', b'9', b'-', b'"', 0xff] {
            let mut changed = whole.clone();
            changed[at] = byte;
            if let Ok(weights) = Weights::from_bytes(changed) {
                assert!(weights.names().all(|name| weights.array(name).is_ok()));
            }
        }
    }
    assert_refused(Weights::from_bytes([&whole[..], b"\n"].concat()), "past its last tensor");
}

#[test]
fn a_header_that_lies_is_refused_before_anything_is_allocated() {
    let tensor = |shape: &str, end: u64| {
        let header =
            format!(r#"{{"x":{{"dtype":"U8","shape":{shape},"data_offsets":[0,{end}]}}}}"#);
        Weights::from_bytes(with_header(&header, &[0]))
    };
    assert_refused(tensor("[1099511627776]", 1 << 40), "cut short");
    assert_refused(tensor("[18446744073709551615]", u64::MAX), "header is damaged");
    assert_refused(tensor("[4294967296,4294967296]", 0), "header is damaged");
    assert_refused(tensor("[2]", 1), "header is damaged");
    assert_refused(tensor("[1,1,1,1,1,1,1,1,1]", 1).unwrap().array("x"), "at most 8 dimensions");
    let endless = [&u64::MAX.to_le_bytes()[..], b"{}"].concat();
    assert_refused(Weights::from_bytes(endless), "the format's limit is 100000000");
}

#[test]
fn other_formats_and_things_that_are_no_file_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    assert_refused(Weights::open(&path), "model.safetensors as safetensors");
    assert_refused(Weights::open(&folder), "not a file");
    for (contents, says) in [
        (&b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n"[..], "git lfs pull"),
        (b"PK\x03\x04\0\0\x08\x08\0\0\0\0", "safetensors.torch.save_file"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "a Python pickle"),
        (b"<!doctype html>", "a web page"),
        (b"{\n  \"metadata\": {", "Weights::open_all"),
        (&[0; 64], "another format"),
    ] {
        fs::write(&path, contents).unwrap();
        assert_refused(Weights::open(&path), says);
    }
    // These lengths start with the marks of a pickle, of a web page and of JSON.
    for length in [0x280, usize::from(b'<'), usize::from(b'{')] {
        Weights::from_bytes(with_header(&format!("{:length$}", "{}"), &[])).unwrap();
    }
}

/// The file is sparse, which on Windows takes more than to set its length.
#[cfg(unix)]
#[test]
fn one_tensor_of_a_file_larger_than_any_memory_is_read_alone() -> Result<()> {
    use std::{fs::File, io::Write};

    const SIZE: u64 = 1 << 40;
    let header = format!(
        r#"{{"small":{{"dtype":"U8","shape":[1],"data_offsets":[{SIZE},{}]}},
        "large":{{"dtype":"U8","shape":[1048576,1048576],"data_offsets":[0,{SIZE}]}}}}"#,
        SIZE + 1
    );
    let (folder, start) = (tempfile::tempdir().unwrap(), with_header(&header, &[]));
    let path = folder.path().join("sparse");
    let mut file = File::options().create(true).append(true).open(&path).unwrap();
    file.write_all(&start).and_then(|()| file.set_len(start.len() as u64 + SIZE)).unwrap();
    file.write_all(&[42]).unwrap();

    let weights = Weights::open(&path)?;
    assert_eq!(weights.array("small")?, array(&[42_u8]));
    file.set_len(SIZE).unwrap();
    assert_refused(weights.array("small"), "cut short after it was opened");
    Ok(())
}
