//! A launch of one of our kernels, and the source that is compiled for it.

use std::{
    fmt::{self, Write},
    hash::{DefaultHasher, Hash, Hasher},
};

use super::{Arguments, Region};

/// The threads in a block, unless a kernel asks for another number.
pub(crate) const BLOCK: usize = 256;

const PRELUDE: &str = include_str!("prelude.cuh");

/// A file of CUDA C++.
pub(crate) struct Source {
    pub(crate) text: &'static str,
    /// The files that must come before it. The prelude always does.
    pub(crate) includes: &'static [&'static Source],
}

/// The grid that a kernel is launched on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaunchShape {
    pub(crate) grid: [usize; 3],
    /// The kernel sees their product as `BLOCK`.
    pub(crate) block: [usize; 3],
    /// The neighbouring blocks that run together and share memory, from sm_90 on.
    pub(crate) cluster: usize,
    pub(crate) dynamic_shared_bytes: usize,
    /// The blocks that the compiler must leave registers for on one multiprocessor.
    pub(crate) min_resident_blocks: Option<usize>,
}

impl LaunchShape {
    /// This many blocks of [`BLOCK`] threads.
    pub(crate) fn blocks(blocks: usize) -> Self {
        Self {
            grid: [blocks, 1, 1],
            block: [BLOCK, 1, 1],
            cluster: 1,
            dynamic_shared_bytes: 0,
            min_resident_blocks: None,
        }
    }

    /// Enough blocks for this many threads.
    pub(crate) fn threads(threads: usize) -> Self {
        Self::blocks(threads.div_ceil(BLOCK))
    }
}

/// A kernel, which is a C++ struct with a `run` method, and the values of its fields.
#[derive(Clone)]
pub(crate) struct KernelCall {
    pub(crate) code: Code,
    pub(crate) shape: LaunchShape,
    pub(crate) arguments: Arguments,
}

/// A C++ type, such as a template with its arguments, with all that it takes to compile it.
#[derive(Clone, PartialEq)]
pub(crate) struct Code {
    pub(crate) type_name: String,
    files: Vec<&'static str>,
    /// Generated definitions, which follow the files.
    generated: String,
}

impl Code {
    /// A type that `source` defines.
    pub(crate) fn new(source: &'static Source, type_name: String) -> Self {
        Self { type_name, files: Vec::new(), generated: String::new() }.including(source)
    }

    /// A type that `definition` defines.
    pub(crate) fn generated(type_name: String, definition: String) -> Self {
        Self { type_name, files: Vec::new(), generated: definition }
    }

    #[must_use]
    pub(crate) fn including(self, source: &'static Source) -> Self {
        let code = source.includes.iter().copied().fold(self, Self::including);
        code.with_file(source.text)
    }

    /// Adds the definitions of a type that this one has as a template argument.
    #[must_use]
    pub(crate) fn using(mut self, argument: &Self) -> Self {
        self.generated += &argument.generated;
        argument.files.iter().copied().fold(self, Self::with_file)
    }

    fn with_file(mut self, text: &'static str) -> Self {
        if !self.files.contains(&text) {
            self.files.push(text);
        }
        self
    }
}

impl KernelCall {
    pub(crate) fn is_empty(&self) -> bool {
        self.shape.grid.contains(&0)
    }

    /// Whether both compile to the same code, whatever their grids and the values of their fields.
    pub(crate) fn is_same_kernel(&self, other: &Self) -> bool {
        let bounds = |call: &Self| (call.shape.block, call.shape.min_resident_blocks);
        bounds(self) == bounds(other) && self.code == other.code
    }

    /// The symbol, which profilers show.
    pub(crate) fn symbol(&self) -> String {
        let words = self.code.type_name.split(|c: char| !c.is_ascii_alphanumeric());
        words
            .filter(|word| !word.is_empty())
            .fold("cudnn_safe".into(), |name, word| name + "_" + word)
    }

    /// All the source of this one kernel, which uses no instruction newer than `architecture`.
    ///
    /// It compiles only if each argument has the name, the type and the offset of a field of the
    /// struct, and no field is left over.
    pub(crate) fn translation_unit(&self, architecture: u32) -> String {
        let Code { type_name, files, generated } = &self.code;
        let threads: usize = self.shape.block.iter().product();
        let mut unit = format!(
            "#define ARCHITECTURE {architecture}\nconstexpr int BLOCK = {threads};\n{PRELUDE}{}\
             {generated}typedef {type_name} Kernel;\n",
            files.concat()
        );
        let mut offset = 0;
        for (field, value) in self.arguments.iter() {
            let _ = writeln!(unit, "CHECK_ARGUMENT({field}, {}, {offset});", value.cuda_type());
            offset += value.bytes();
        }
        let resident = self.shape.min_resident_blocks.map(|blocks| format!(", {blocks}"));
        let (resident, symbol) = (resident.unwrap_or_default(), self.symbol());
        unit + &format!(
            "static_assert(sizeof(Kernel) == {offset}, \"a field has no argument\");\n\
             extern \"C\" __global__ void __launch_bounds__(BLOCK{resident}) {symbol}(const Kernel kernel) \
             {{ enter(kernel); }}\n"
        )
    }
}

impl fmt::Display for KernelCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.code.type_name)
    }
}

/// This is part of a stored plan's key, so it has a digest of the source.
impl fmt::Debug for KernelCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut source = DefaultHasher::new();
        (PRELUDE, &self.code.files, &self.code.generated).hash(&mut source);
        f.debug_struct(&self.code.type_name)
            .field("source", &source.finish())
            .field("shape", &self.shape)
            .field("arguments", &self.arguments)
            .finish()
    }
}

/// The type of a kernel's indices into `tensors`. 32 bits are much faster, and with this bound
/// they leave room for the threads of a last block.
pub(crate) fn index_type(tensors: impl IntoIterator<Item = Region>) -> &'static str {
    let fits = |tensor: Region| tensor.desc.span().max(tensor.desc.len()) < 1 << 30;
    if tensors.into_iter().all(fits) { "i32" } else { "i64" }
}
