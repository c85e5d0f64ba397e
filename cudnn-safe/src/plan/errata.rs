//! Where cuDNN gives a wrong or an inexact result, and says nothing.
//!
//! What was seen in one release is avoided in all, unless the release that mends it is known.

use crate::{
    Layout, Version,
    backend::{Computation, ConvDirection, Note, Value},
    describe::DataType,
};

/// Whether some engine is known to get this wrong. Another recipe then serves.
pub(super) fn is_miscomputed(cudnn: Version, computation: &Computation) -> bool {
    match computation {
        Computation::Conv { direction, axes, x, .. } => {
            // Several gradient engines accept asymmetric padding, and then take it for symmetric.
            let lopsided = !matches!(direction, ConvDirection::Forward(_))
                && axes.iter().any(|axis| axis.before != axis.after);
            // Only large volumes come out wrong, but no bound is documented.
            let half_planes = (Version::new(9, 8, 0)..Version::new(9, 15, 0)).contains(&cudnn)
                && x.data_type.wide() != x.data_type
                && x.desc.rank() == 5
                && x.desc.layout() == Layout::ChannelsFirst;
            lopsided || half_planes
        }
        // The engine that is ranked first returns noise.
        Computation::Pool { x, .. } => x.data_type == DataType::Bf16,
        _ => false,
    }
}

/// Whether engine number `index` is known to be wrong or inexact here, with no note that says so.
pub(super) fn is_faulty_engine(computation: &Computation, index: i64, notes: &[Note]) -> bool {
    use ConvDirection::{Data, Filter, Forward};
    use DataType::{Bf16, F16};

    let Computation::Conv { direction, x, y, .. } = computation else { return false };
    // Where a dimension of size one lets these pass for channels last, some of them leave outputs
    // unwritten or return noise.
    if notes.contains(&Note::CompiledAtRunTime) && x.desc.layout() == Layout::ChannelsFirst {
        return true;
    }
    // The engine that runs a 1×1 convolution as a matrix product.
    let product = match direction {
        Forward(epilogue) if epilogue.is_empty() => 58,
        Forward(_) => 39,
        Data => 63,
        Filter => 62,
    };
    match (direction, index, x.data_type) {
        // Winograd, which loses digits even in `f32`.
        (Filter, 17, _) => true,
        // The errors of the rest are those of partial sums that are kept in the half type.
        (Filter, 61, F16) | (Data, 2, F16) | (Filter, 47, Bf16) => true,
        (.., F16 | Bf16) if index == product => !(has_whole_rows(x) && has_whole_rows(y)),
        _ => false,
    }
}

/// Whether a half tensor, as a matrix of channels and pixels, is made of whole 16-byte vectors.
fn has_whole_rows(Value { desc, .. }: &Value) -> bool {
    let pixels: usize = desc.spatial().iter().product();
    desc.dims()[1].is_multiple_of(8)
        && (desc.layout() == Layout::ChannelsLast || pixels.is_multiple_of(8))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        TensorDesc,
        backend::{Epilogue, Operand, Slot, Window},
        describe::{Axis, Reduction},
    };

    const RECENT: Version = Version::new(9, 19, 0);

    fn value(data_type: DataType, dims: &[usize], layout: Layout) -> Value {
        Value::new(Slot::Null, Operand::new(TensorDesc::new(dims, layout).unwrap(), data_type))
    }

    fn conv(direction: ConvDirection, axes: &[Axis], x: Value, y: Value) -> Computation {
        Computation::Conv { direction, axes: axes.to_vec(), x, w: y, y }
    }

    #[test]
    fn half_volumes_go_channels_last_in_the_releases_that_miscompute_them() {
        let miscomputed = |minor, data_type, dims: &[usize], layout| {
            let x = value(data_type, dims, layout);
            is_miscomputed(Version::new(9, minor, 1), &conv(ConvDirection::Data, &[], x, x))
        };
        let (volume, first) = (&[2; 5], Layout::ChannelsFirst);
        let releases =
            [7, 8, 14, 15].map(|minor| miscomputed(minor, DataType::Bf16, volume, first));
        assert_eq!(releases, [false, true, true, false]);
        assert!(!miscomputed(14, DataType::F32, volume, first));
        assert!(!miscomputed(14, DataType::F16, &[2; 4], first));
        assert!(!miscomputed(14, DataType::F16, volume, Layout::ChannelsLast));
    }

    #[test]
    fn only_a_forward_engine_is_given_asymmetric_padding() {
        let x = value(DataType::F32, &[2; 4], Layout::ChannelsLast);
        let miscomputed = |direction, after| {
            let axes = [Axis::UNIT, Axis { before: 1, after, ..Axis::UNIT }];
            is_miscomputed(RECENT, &conv(direction, &axes, x, x))
        };
        assert!(miscomputed(ConvDirection::Filter, 2) && miscomputed(ConvDirection::Data, 0));
        assert!(!miscomputed(ConvDirection::Filter, 1));
        assert!(!miscomputed(ConvDirection::Forward(Epilogue::default()), 2));
    }

    #[test]
    fn no_engine_pools_bf16() {
        let miscomputed = [DataType::Bf16, DataType::F16].map(|data_type| {
            let x = value(data_type, &[2; 4], Layout::ChannelsLast);
            let window = Window { reduction: Reduction::Max, axes: vec![Axis::UNIT; 2] };
            is_miscomputed(RECENT, &Computation::Pool { window, x, y: x })
        });
        assert_eq!(miscomputed, [true, false]);
    }

    #[test]
    fn an_engine_is_faulty_only_in_its_own_pass_and_types() {
        let faulty = |direction, index, data_type| {
            let x = value(data_type, &[2; 4], Layout::ChannelsFirst);
            is_faulty_engine(&conv(direction, &[], x, x), index, &[])
        };
        assert!(faulty(ConvDirection::Filter, 17, DataType::F32));
        assert!(faulty(ConvDirection::Filter, 61, DataType::F16));
        assert!(!faulty(ConvDirection::Filter, 61, DataType::Bf16));
        assert!(!faulty(ConvDirection::Data, 17, DataType::F32));
        assert!(!faulty(ConvDirection::Forward(Epilogue::default()), 62, DataType::F16));
    }

    #[test]
    fn a_half_matrix_product_needs_rows_of_whole_vectors() {
        let faulty = |data_type, dims: [usize; 4], layout| {
            let (x, y) = (value(data_type, &dims, layout), value(data_type, &[8; 4], layout));
            let direction = ConvDirection::Forward(Epilogue::default());
            is_faulty_engine(&conv(direction, &[], x, y), 58, &[])
        };
        let (first, last) = (Layout::ChannelsFirst, Layout::ChannelsLast);
        assert!(faulty(DataType::Bf16, [1, 500, 8, 8], last));
        assert!(faulty(DataType::F16, [1, 64, 7, 7], first));
        assert!(!faulty(DataType::F16, [1, 64, 7, 7], last));
        assert!(!faulty(DataType::F16, [1, 64, 4, 6], first));
        assert!(!faulty(DataType::F32, [1, 500, 7, 7], first));
    }

    #[test]
    fn a_compiled_convolution_is_given_only_channels_last() {
        let faulty = [Layout::ChannelsFirst, Layout::ChannelsLast].map(|layout| {
            let x = value(DataType::F16, &[8, 8, 1, 1], layout);
            is_faulty_engine(&conv(ConvDirection::Data, &[], x, x), 71, &[Note::CompiledAtRunTime])
        });
        assert_eq!(faulty, [true, false]);
    }
}
