//! The stable codes of diagnostics. A code keeps its number for good; those from `W` are warnings.

macro_rules! codes {
    ($($variant:ident = $id:literal $title:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Code { $(#[doc = $title] $variant,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            /// Such as `E0301`.
            pub fn id(self) -> &'static str {
                match self { $(Code::$variant => $id,)* }
            }

            /// What it is about, in a few words.
            pub fn title(self) -> &'static str {
                match self { $(Code::$variant => $title,)* }
            }
        }
    };
}

codes! {
    Syntax = "E0101" "Syntax error",
    BadLiteral = "E0102" "Malformed literal",
    ForeignSyntax = "E0103" "Spelling from another language",
    Limit = "E0104" "Past one of the compiler's limits",
    BadAttribute = "E0105" "Unknown or misplaced attribute",

    UnknownModule = "E0201" "Module not found",
    ImportCycle = "E0202" "Modules import each other",
    Private = "E0203" "Item is private",
    UnknownName = "E0204" "Unknown name",
    Duplicate = "E0205" "Name declared twice",
    UnknownField = "E0206" "Unknown or missing field",
    Cycle = "E0207" "Item defined by itself",
    Misplaced = "E0208" "Not allowed in this place",

    Mismatch = "E0301" "Mismatched types",
    Operator = "E0302" "Operator does not apply",
    LiteralRange = "E0303" "Literal does not fit its type",
    BadCast = "E0304" "Invalid conversion",
    Immutable = "E0305" "Cannot be assigned",
    BadIndex = "E0306" "Invalid index",
    ViewEscapes = "E0307" "View used as a value",
    BadType = "E0308" "Invalid type",
    BadFormat = "E0309" "Placeholders do not match",
    Overlap = "E0310" "Overlapping `mut` arguments",

    Arguments = "E0401" "Wrong arguments",
    NoOverload = "E0402" "No overload fits",
    Ambiguous = "E0403" "Ambiguous call",
    Bound = "E0404" "Type is outside its bound",
    CannotInfer = "E0405" "Cannot infer a type or constant",
    Absent = "E0406" "Optional parameter is absent",
    Recursion = "E0407" "Recursion",

    NotConstant = "E0501" "Not a constant",
    ConstantFault = "E0502" "Fault at compile time",
    StaticAssert = "E0503" "Static assertion failed",
    RunTimeCapture = "E0504" "Capture of a run-time value",
    StepLimit = "E0505" "Compile-time evaluation does not end",

    BadSignature = "E0601" "Invalid kernel signature",
    WrongForm = "E0602" "Not available in this launch form",
    Divergent = "E0603" "Barrier or collective may diverge",
    ReservedName = "E0604" "Name reserved by a back end",
    BadKey = "E0605" "Invalid kernel name",
    Collision = "E0606" "Kernels export the same symbol",
    BadAtomic = "E0607" "Invalid atomic operation",

    IncompleteWarp = "E0701" "Block is not made of whole warps",
    GroupWidth = "E0702" "Invalid width of a logical warp",
    Selector = "E0703" "Unknown selector",
    BlockOnly = "E0704" "Only for a block",
    TempStorage = "E0705" "Unsuitable `temp_storage`",
    StrayControl = "E0706" "Control has no meaning here",
    NegativeControl = "E0707" "Negative control",
    ControlDiffers = "E0708" "Control differs within the group",

    Internal = "E0901" "Fault in the compiler",

    BadTile = "E1001" "Invalid tile",
    ItemClosure = "E1002" "Not allowed in a closure on items",

    NeedsHost = "E1101" "Only a host function can do this",
    NeedsKernel = "E1102" "Only a kernel can do this",
    BadTest = "E1103" "Invalid test",

    BadGradient = "E1201" "Invalid use of `grad`",
    NoDerivative = "E1202" "Cannot be differentiated",
    BadBackward = "E1203" "Unsuitable `#[backward]`",

    UnrepeatableFunction = "E1301" "Function that is not reproducible",
    UnrepeatableAtomic = "E1302" "Atomic that is not reproducible",

    Unused = "W0001" "Unused variable, parameter or import",
    NeedlessMut = "W0002" "Needless `mut`",
    Unreachable = "W0003" "Unreachable code",
    NeverWritten = "W0004" "Output is never written",
    SimilarDimension = "W0005" "Dimension may be misspelt",
    NarrowProduct = "W0006" "Product wraps before it is widened",
    IntegerDivision = "W0007" "Integer division used as a float",
    VectorAsItems = "W0008" "Vector taken as separate items",
    NoInstance = "W0009" "Generic kernel is not exported",
    SameKey = "W0010" "Kernels share a name",
    NoEffect = "W0011" "Statement has no effect",
    Underflow = "W0012" "Literal becomes zero",
    RoundedLiteral = "W0013" "Literal is rounded before it is widened",
    Race = "W0014" "Threads update one element at once",
    UncheckedName = "W0015" "Unknown name in a branch that is never taken",
    Elementwise = "W0016" "`*` between two square matrices",
    ScaledFactor = "W0017" "Factor of `@` is scaled and rounded first",
}

impl Code {
    /// The code with this id, in any letter case.
    pub fn from_id(id: &str) -> Option<Code> {
        Code::ALL.iter().copied().find(|code| code.id().eq_ignore_ascii_case(id))
    }
}
