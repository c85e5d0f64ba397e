//! Writes expressions as a C++ struct, which any kernel can have as a field.

use super::{ELEMENTWISE, Expr};
use crate::{
    error::Result,
    ir::{Arguments, Code, Region, Scalar, Source, cuda_type},
    shape::{DataType, TensorDesc},
};

/// How a kernel's `Index` runs over a tensor.
pub(crate) struct IndexSpace {
    /// The linear index is an offset in this, packed in its layout.
    pub(crate) over: TensorDesc,
    /// For each coordinate, the dimensions that it counts through, fastest first. In each tensor
    /// of an expression, these must lie as one dimension would.
    pub(crate) coordinates: Vec<Vec<usize>>,
    /// The elements that a thread takes at once. Coordinate 0 is a multiple of it.
    pub(crate) lanes: usize,
}

impl IndexSpace {
    /// With a coordinate for each dimension of `over`, in their order.
    pub(crate) fn by_dimension(over: TensorDesc) -> Self {
        Self { over, coordinates: (0..over.rank()).map(|dim| vec![dim]).collect(), lanes: 1 }
    }

    /// With as few coordinates as `tensors` allow, which all have the dimensions of `over`.
    pub(super) fn coalesced(over: TensorDesc, tensors: &[Region]) -> Self {
        let sizes = over.dims();
        let mut coordinates = vec![Vec::<usize>::new()];
        for dim in over.layout().order(over.rank()).filter(|&dim| sizes[dim] != 1) {
            let continues = |&inner: &usize| {
                let mut strides = tensors.iter().map(|tensor| tensor.desc.strides());
                strides
                    .all(|strides| Some(strides[dim]) == strides[inner].checked_mul(sizes[inner]))
            };
            match coordinates.last_mut() {
                Some(dims) if dims.last().is_none_or(continues) => dims.push(dim),
                _ => coordinates.push(vec![dim]),
            }
        }
        Self { over, coordinates, lanes: 1 }
    }

    pub(crate) fn sizes(&self) -> Vec<usize> {
        let size = |dims: &Vec<usize>| dims.iter().map(|&dim| self.over.dims()[dim]).product();
        self.coordinates.iter().map(size).collect()
    }

    /// The C++ type and the fields through which a kernel reaches `tensor`.
    pub(crate) fn access(&self, tensor: Region, written: bool) -> (String, Arguments) {
        let Region { desc, aligned, data_type, .. } = tensor;
        let element = format!("{}{}", if written { "" } else { "const " }, cuda_type(data_type));
        let data = Arguments::new().tensor("data", tensor, written);
        if desc.is_packed(self.over.layout()) && (aligned || self.lanes == 1) {
            return (format!("Dense<{element}>"), data);
        }
        let stride = |dims: &Vec<usize>| {
            dims.iter().find(|&&dim| desc.dims()[dim] > 1).map_or(0, |&dim| desc.strides()[dim])
        };
        let strides: Vec<usize> = self.coordinates.iter().map(stride).collect();
        // An output repeats nothing, so a dimension of size one is no reason for another kernel.
        let varies =
            strides.iter().rfold(0, |bits, &stride| 2 * bits + u32::from(written || stride > 0));
        let vector = (aligned || self.lanes == 1)
            && strides[0] == 1
            && strides[1..].iter().all(|stride| stride.is_multiple_of(self.lanes));
        let view = format!("View<{element}, {}, {varies}, {vector}>", strides.len());
        (view, data.array("strides", strides, Arguments::size))
    }
}

/// A struct whose `at<N>(index, fused)` gives the `N` lanes of each of some expressions.
pub(crate) struct Functor {
    pub(crate) code: Code,
    pub(crate) arguments: Arguments,
}

impl Functor {
    /// The results, and the lanes that [`Expr::Fused`] stands for, are of the wide type of
    /// `result_type`. A tensor that comes several times is read once.
    pub(crate) fn new(
        exprs: &[Expr<Region>],
        result_type: DataType,
        space: &IndexSpace,
    ) -> Result<Self> {
        let mut writer = Writer::new(space, result_type);
        let (element, mut body) = (cuda_type(result_type), String::new());
        for (index, expr) in exprs.iter().enumerate() {
            // The store that follows does the rounding.
            let expr = match expr {
                Expr::Cast(data_type, inner) if *data_type == result_type => inner,
                other => other,
            };
            let value = writer.write(expr, result_type)?;
            body += &format!(
                "        EACH_LANE results[{index}][lane] = convert<{element}>({value});\n"
            );
        }
        let Writer { name, mut fields, reads, steps, mut arguments, sources, .. } = writer;
        if fields.is_empty() {
            // An empty struct would still take up room.
            (fields, arguments) = ("    i64 unused;\n".into(), arguments.size("unused", 0));
        }
        let steps = steps.concat();
        let (lanes, count) = (format!("Lanes<Wide<{element}>, N>"), exprs.len());
        let definition = format!(
            "struct {name} {{\n{fields}\n    \
             template <int N, class At> DEVICE auto at(const At& index, const {lanes}& fused = {{}}) const {{\n\
             {reads}{steps}        Lanes<{lanes}, {count}> results;\n{body}        return results;\n    }}\n}};\n"
        );
        let code = sources.into_iter().fold(Code::generated(name, definition), Code::including);
        Ok(Self { code, arguments })
    }

    /// The same in a namespace, for a kernel that has several, whose names could clash.
    pub(crate) fn within(self, namespace: &str) -> Self {
        let name = format!("{namespace}::{}", self.code.type_name);
        let opening = Code::generated(name, format!("namespace {namespace} {{\n"));
        let closing = Code::generated(String::new(), "}\n".into());
        Self { code: opening.using(&self.code).using(&closing), ..self }
    }
}

/// The parts of a [`Functor`]'s definition so far.
struct Writer<'a> {
    space: &'a IndexSpace,
    fused_type: DataType,
    /// It lists the functions, for profilers and logs to show.
    name: String,
    fields: String,
    reads: String,
    /// The statements that define each step's lanes.
    steps: Vec<String>,
    /// The number of the first step of the [`Expr::Steps`] being written.
    first_step: usize,
    arguments: Arguments,
    sources: Vec<&'static Source>,
    tensors: Vec<Region>,
    scalars: Vec<Scalar>,
    constants: usize,
}

impl<'a> Writer<'a> {
    /// Beyond this length, the name leaves functions out.
    const MAX_NAME: usize = 64;

    fn new(space: &'a IndexSpace, fused_type: DataType) -> Self {
        Self {
            space,
            fused_type,
            name: "Expr".into(),
            fields: String::new(),
            reads: String::new(),
            steps: Vec::new(),
            first_step: 0,
            arguments: Arguments::new(),
            sources: vec![&ELEMENTWISE],
            tensors: Vec::new(),
            scalars: Vec::new(),
            constants: 0,
        }
    }

    /// The C++ for one lane of `expr`. If that has no type of its own, it takes `context`.
    fn write(&mut self, expr: &Expr<Region>, context: DataType) -> Result<String> {
        Ok(match expr {
            Expr::Tensor(tensor) => format!("lanes{}[lane]", self.tensor(*tensor)?),
            Expr::Fused => "fused[lane]".into(),
            Expr::Constant(value) => self.constant(*value, context),
            Expr::Scalar(scalar) => self.scalar(*scalar, context),
            Expr::Cast(data_type, inner) => {
                format!("cast<{}>({})", cuda_type(*data_type), self.write(inner, *data_type)?)
            }
            Expr::Steps(steps) => {
                self.first_step = self.steps.len();
                steps.iter().try_for_each(|step| self.step(step, context))?;
                format!("step{}[lane]", self.steps.len() - 1)
            }
            Expr::Step(index, _) => format!("step{}[lane]", self.first_step + index),
            Expr::Call(function, arguments) => {
                let context = self.type_of(expr, context);
                let arguments = arguments.iter().map(|argument| self.write(argument, context));
                let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
                self.sources.push(function.source);
                if self.name.len() < Self::MAX_NAME {
                    self.name += &format!("_{}", function.name);
                }
                format!("{}({arguments})", function.name)
            }
        })
    }

    fn type_of(&self, expr: &Expr<Region>, context: DataType) -> DataType {
        expr.data_type(&|tensor| tensor.data_type, Some(self.fused_type)).unwrap_or(context)
    }

    fn step(&mut self, step: &Expr<Region>, context: DataType) -> Result<()> {
        let (element, value) = (cuda_type(self.type_of(step, context)), self.write(step, context)?);
        let name = format!("step{}", self.steps.len());
        self.steps.push(format!(
            "        Lanes<Wide<{element}>, N> {name};\n        EACH_LANE {name}[lane] = {value};\n"
        ));
        Ok(())
    }

    /// The number of the variable that holds the tensor's lanes.
    fn tensor(&mut self, tensor: Region) -> Result<usize> {
        let tensor = tensor.view(tensor.desc.broadcast_to(self.space.over.dims())?);
        if let Some(known) = self.tensors.iter().position(|other| *other == tensor) {
            return Ok(known);
        }
        let (number, (access, arguments)) = (self.tensors.len(), self.space.access(tensor, false));
        self.tensors.push(tensor);
        self.fields += &format!("    {access} tensor{number};\n");
        self.reads +=
            &format!("        const auto lanes{number} = tensor{number}.read<N>(index);\n");
        self.arguments.append(Arguments::new().nested(&format!("tensor{number}"), arguments));
        Ok(number)
    }

    fn constant(&mut self, value: f64, data_type: DataType) -> String {
        let name = format!("constant{}", self.constants);
        self.constants += 1;
        self.fields += &format!("    f64 {name};\n");
        self.arguments.append(Arguments::new().real(&name, value));
        format!("convert<{}>({name})", cuda_type(data_type))
    }

    /// A scalar has one field, so that the compiler can merge the subexpressions that repeat it.
    fn scalar(&mut self, scalar: Scalar, data_type: DataType) -> String {
        let name = format!("scalar_{}", scalar.0);
        if !self.scalars.contains(&scalar) {
            self.scalars.push(scalar);
            self.fields += &format!("    f64 {name};\n");
            self.arguments.append(Arguments::new().scalar(&name, scalar));
        }
        format!("convert<{}>({name})", cuda_type(data_type))
    }
}
