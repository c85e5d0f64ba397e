//! Copies with each dimension shifted or reversed, which pads, crops, tiles and flips.

use crate::ir::{
    Arguments, Code, KernelCall, Region, Scalar, Source, cuda_type,
    elementwise::{MAP, map},
    index_type,
    kernels::loops::{LOOPS, Loop, lanes},
};

pub(crate) static REMAP: Source =
    Source { text: include_str!("remap.cu"), includes: &[&MAP, &LOOPS] };

/// The operands of its loops.
const TO: usize = 0;
const FROM: usize = 1;

/// Where the source's indices along a dimension land in the destination.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Mapping {
    Shifted(isize),
    Reversed,
}

/// What lies beyond the ends of the source, which but for a constant must have elements. The
/// kernels use the same names.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Boundary {
    Constant,
    Edge,
    /// A mirror image, in which the edge comes only once.
    Reflect,
    Wrap,
}

impl Boundary {
    /// After how many indices a source of `size` repeats, if it does.
    pub(crate) fn period(self, size: usize) -> usize {
        if self == Self::Reflect { 2 * size.saturating_sub(1) } else { size }.max(1)
    }
}

/// Copies between tensors of one rank, each dimension by its `mapping`. A constant boundary is
/// `constant`, or else zero.
pub(crate) fn remap(
    from: Region,
    to: Region,
    mapping: impl Fn(usize) -> Mapping,
    boundary: Boundary,
    constant: Option<Scalar>,
) -> KernelCall {
    let dims = dims(from, to, &mapping);
    let loops: Vec<_> = dims.iter().map(|dim| dim.over).collect();
    let widest = lanes(&loops, FROM, from).min(lanes(&loops, TO, to));
    let lanes = if dims[0].is_mapped() { 1 } else { widest };
    let mapped = dims.iter().rfold(0, |bits, dim| 2 * bits + u32::from(dim.is_mapped()));
    let [source, target] = [from, to].map(|tensor| cuda_type(tensor.data_type));
    let name =
        format!("Remap<{source}, {target}, Boundary::{boundary:?}, {}, {mapped}>", dims.len());

    let tensors = Arguments::new().input("from", from).output("to", to);
    let arguments = match constant {
        Some(scalar) => tensors.scalar("constant", scalar),
        None => tensors.real("constant", 0.0),
    };
    let arguments =
        arguments.array("dims", dims.iter().map(|dim| dim.arguments(boundary)), Arguments::nested);
    map((index_type([from, to]), to.desc.len()), lanes, &Code::new(&REMAP, name), arguments)
}

struct Dim {
    over: Loop<2>,
    mapping: Mapping,
    from_size: usize,
}

/// From the destination's fastest to its slowest, with those merged that are not mapped.
fn dims(from: Region, to: Region, mapping: &dyn Fn(usize) -> Mapping) -> Vec<Dim> {
    let loops = Loop::each(to.desc.dims(), [to.desc.strides(), from.desc.strides()]);
    let dims = loops.into_iter().zip(from.desc.dims()).enumerate();
    let dims = dims.map(|(dim, (over, &from_size))| Dim { over, mapping: mapping(dim), from_size });
    let mut dims: Vec<_> = dims.filter(|dim| dim.over.size != 1 || dim.is_mapped()).collect();
    dims.sort_by_key(|dim| dim.over.strides[TO]);
    dims.dedup_by(|outer, inner| {
        let merged = !inner.is_mapped() && !outer.is_mapped() && inner.over.absorb(&outer.over);
        inner.from_size *= if merged { outer.from_size } else { 1 };
        merged
    });
    if dims.is_empty() {
        let over = Loop { size: 1, strides: [0; 2] };
        dims.push(Dim { over, mapping: Mapping::Shifted(0), from_size: 1 });
    }
    dims
}

impl Dim {
    fn is_mapped(&self) -> bool {
        self.mapping != Mapping::Shifted(0) || self.from_size != self.over.size
    }

    fn arguments(&self, boundary: Boundary) -> Arguments {
        let period = boundary.period(self.from_size);
        let (start, step) = match (self.mapping, boundary) {
            (Mapping::Reversed, _) => (self.from_size as isize - 1, -1),
            (Mapping::Shifted(shift), Boundary::Wrap) => ((-shift).rem_euclid(period as isize), 1),
            (Mapping::Shifted(shift), _) => (-shift, 1),
        };
        Arguments::new()
            .nested("loop", self.over.arguments())
            .offset("start", start)
            .offset("step", step)
            .size("from_size", self.from_size)
            .divisor("period", period)
    }
}
