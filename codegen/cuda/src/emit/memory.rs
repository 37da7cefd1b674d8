//! Loads and stores. Neighbouring scalars move in the widest words that their alignment allows.

use std::ops::Range;

use kern_ir::Scalar::{self, F32, F64, I32, U16, U32, U64};
use kern_ir::{Access, Constant, Kernel, Storage, Value};
use kern_opt::warp::LINE_BYTES;

use super::ops::convert;
use super::pairs::stores_pairs;
use super::text::{Expr, list, stored};
use super::{Emitter, names};

const WIDEST_WORD: u32 = kern_opt::Gpu::CUDA.word_bytes;
/// A warp's exchange of more words a thread would take too many instructions.
const WORDS_ACROSS_WARP: usize = 4;
const LANES: [&str; 4] = ["x", "y", "z", "w"];

/// The scalars of an access that one instruction moves.
struct Word {
    items: Range<usize>,
    /// The type of its lanes, each of which holds one scalar or several narrow ones.
    lane: Scalar,
    lanes: usize,
    /// If only the address can tell whether the word is aligned: the type of the parts that surely are.
    part: Option<Scalar>,
}

impl Word {
    fn c_type(&self) -> String {
        match (self.lanes, self.lane) {
            (1, lane) => lane.to_string(),
            (lanes, F32) => format!("float{lanes}"),
            (lanes, F64) => format!("double{lanes}"),
            (lanes, U64) => format!("ulonglong{lanes}"),
            (lanes, _) => format!("uint{lanes}"),
        }
    }
}

/// Whether an access has several whole words, which a warp's threads exchange so that each instruction fills its lines.
pub fn is_across_warp(kernel: &Kernel, access: &Access, count: usize) -> bool {
    let buffer = kernel.buffer(access.buffer);
    let bytes = count as u32 * buffer.scalar.bytes();
    // Shuffles go through the unit of shared memory, so a kernel that uses that may have none of it to spare.
    kernel.shared_bytes() == 0
        && matches!(buffer.storage, Storage::Param(_))
        && access.align >= WIDEST_WORD
        && bytes > WIDEST_WORD
        && bytes.is_multiple_of(WIDEST_WORD)
}

fn unsigned_of(bytes: u32) -> Scalar {
    [Scalar::U8, U16, U32, U64][bytes.ilog2() as usize]
}

impl Emitter<'_> {
    fn words(&self, access: &Access, count: usize) -> Vec<Word> {
        let buffer = self.kernel.buffer(access.buffer);
        let (scalar, item_bytes) = (stored(buffer.scalar), buffer.scalar.bytes());
        let size = count as u32 * item_bytes;
        let known = match buffer.storage {
            // Left as scalars, a value array can still move into registers.
            Storage::Local { .. } => item_bytes,
            _ => access.align.clamp(item_bytes, WIDEST_WORD),
        };
        let likely = match buffer.storage {
            Storage::Param(_) if size.is_multiple_of(8) => known.max(if size.is_multiple_of(16) { 16 } else { 8 }),
            _ => known,
        };
        let (mut words, mut done) = (Vec::new(), 0);
        while done < size {
            let bytes = likely.min(1 << (size - done).ilog2());
            let lane = match scalar {
                _ if bytes == item_bytes => scalar,
                F32 | F64 => scalar,
                _ => unsigned_of(bytes.min(item_bytes.max(4))),
            };
            let items = (done / item_bytes) as usize..((done + bytes) / item_bytes) as usize;
            let part = (bytes > known).then(|| unsigned_of(known));
            words.push(Word { items, lane, lanes: (bytes / lane.bytes()) as usize, part });
            done += bytes;
        }
        words
    }

    /// The scalar `item` places into the access.
    fn place(&self, access: &Access, item: usize) -> String {
        self.place_at(access, self.get(access.index), item)
    }

    /// Its constant part stands apart, to fold into the instruction.
    pub(super) fn place_at(&self, access: &Access, index: Expr, item: usize) -> String {
        let (buffer, offset) = (names::buffer(self.kernel, access.buffer), i64::from(access.offset) + item as i64);
        if offset == 0 { format!("{buffer}[{}]", index.text) } else { format!("({buffer} + {index})[{offset}]") }
    }

    /// The condition of an access, unless it is always allowed.
    fn permission(&self, access: &Access) -> Option<Expr> {
        (self.constant(access.allowed) != Some(Constant::TRUE)).then(|| self.get(access.allowed))
    }

    pub(super) fn line_if_allowed(&mut self, access: &Access, statement: String) {
        self.line(match self.permission(access) {
            Some(allowed) => format!("if ({}) {statement};", allowed.text),
            None => format!("{statement};"),
        });
    }

    /// Names what an access gives, or zero where it is not allowed.
    pub(super) fn define_if_allowed(&mut self, result: Value, access: &Access, read: Expr) {
        let ty = self.kernel.type_of(result);
        let zero = Expr::literal(Constant::zero(ty));
        let read = match self.permission(access) {
            Some(allowed) => Expr::compound(ty, format!("{allowed} ? {} : {zero}", read.to(ty))),
            None => read,
        };
        self.define(result, read);
    }

    /// What tells the caches how a parameter is read. NVRTC often fails to see that a plain load is read-only, but in a
    /// loop only plain loads under conditions share their address.
    fn load_function(&self, access: &Access, bytes: u32) -> Option<&'static str> {
        let stays_plain = self.nesting.is_in_loop() && self.permission(access).is_some();
        match self.kernel.is_input(access.buffer) {
            true if access.is_last_read => Some("__ldcs"),
            true if stays_plain => None,
            true if bytes == WIDEST_WORD && self.walks_own_line(access) => Some("load_fetching_line"),
            true => Some("__ldg"),
            false => None,
        }
    }

    /// Whether a thread's loop goes on to the rest of the line that it reads now.
    fn walks_own_line(&self, access: &Access) -> bool {
        let scalars = LINE_BYTES / self.kernel.buffer(access.buffer).scalar.bytes();
        self.usage.is_own(access.index) && self.usage.step(access.index).is_some_and(|step| step <= scalars.into())
    }

    /// Loads as many of the first words as a warp can together, and gives their names.
    fn load_across_warp(&mut self, results: &[Value], access: &Access, mut words: &[Word]) -> Vec<String> {
        let mut loaded = Vec::new();
        while words.len() > 1 && is_across_warp(self.kernel, access, results.len()) {
            let (count, first) = (1 << words.len().ilog2(), &words[0]);
            let (buffer, index) = (names::buffer(self.kernel, access.buffer), self.get(access.index).text);
            let (offset, ty) = (i64::from(access.offset) + first.items.start as i64, first.c_type());
            let (name, is_input) = (format!("ws{}", results[first.items.start].0), self.kernel.is_input(access.buffer));
            let read = format!("load_across_warp<{ty}, {count}, {is_input}>({buffer}, {index}, {offset})");
            self.locate(access.loc);
            self.define_words(&format!("Items<{ty}, {count}>"), &name, access, &read);
            loaded.extend((0..count).map(|at| format!("{name}.at[{at}]")));
            words = &words[count..];
        }
        loaded
    }

    /// They are taken apart outside the condition, so that later loads need not wait for this one.
    fn define_words(&mut self, ty: &str, name: &str, access: &Access, read: &str) {
        self.line(match self.permission(access) {
            Some(allowed) => format!("const {ty} {name} = {allowed} ? {read} : {ty}{{}};"),
            None => format!("const {ty} {name} = {read};"),
        });
    }

    pub(super) fn load(&mut self, results: &[Value], access: &Access) {
        let (scalar, words) = (self.kernel.buffer(access.buffer).scalar, self.words(access, results.len()));
        let mut exchanged = self.load_across_warp(results, access, &words).into_iter();
        for word in words {
            let exchanged = exchanged.next();
            let (results, place) = (&results[word.items.clone()], self.place(access, word.items.start));
            if !results.iter().any(|&result| self.usage.is_live(result)) {
                continue;
            }
            self.locate(access.loc);
            let function = self.load_function(access, word.lanes as u32 * word.lane.bytes());
            if let [result] = *results {
                let read = function.map_or(place.clone(), |function| format!("{function}(&{place})"));
                self.define_if_allowed(result, access, Expr::tight(word.lane, read));
                continue;
            }
            let (ty, name) = (word.c_type(), format!("w{}", results[0].0));
            let read = match word.part {
                _ if let Some(exchanged) = exchanged => exchanged,
                Some(part) => format!("load_word<{ty}, {part}>(&{place})"),
                None if let Some(function) = function => format!("{function}((const {ty}*)&{place})"),
                None => format!("*(const {ty}*)&{place}"),
            };
            self.define_words(&ty, &name, access, &read);
            let per_lane = results.len() / word.lanes;
            for (i, &result) in results.iter().enumerate() {
                let lane = if word.lanes == 1 { name.clone() } else { format!("{name}.{}", LANES[i / per_lane]) };
                let mut item = Expr::tight(word.lane, lane);
                if scalar.is_half() && per_lane == 2 {
                    self.halves.load(result, item.clone(), i % 2 == 1);
                }
                if i % per_lane > 0 {
                    item = Expr::infix(word.lane, item, ">>", Expr::int(I32, (i % per_lane) as u32 * scalar.bits()));
                }
                self.alias(result, item.to(stored(scalar)).to(scalar));
            }
        }
    }

    pub(super) fn store(&mut self, values: &[Value], access: &Access) {
        let (in_pairs, words) = (stores_pairs(self.kernel, access, values.len()), self.words(access, values.len()));
        let packed = |word: &Word| {
            let items = values[word.items.clone()].chunks(word.items.len() / word.lanes);
            let lanes = list(items.map(|items| self.pack(items, word.lane, in_pairs).text));
            if word.lanes == 1 { lanes } else { format!("{}{{{lanes}}}", word.c_type()) }
        };
        let one = |word: &Word| {
            let (ty, place) = (word.c_type(), self.place(access, word.items.start));
            match (&values[word.items.clone()], word.part) {
                (&[item], _) if values.len() == 1 => format!("{place} = {}", self.get(item).to(word.lane).text),
                (&[item], _) => format!("{place} = {}", self.item(item).to(word.lane).text),
                (_, Some(part)) => format!("store_word<{ty}, {part}>(&{place}, {})", packed(word)),
                (_, None) => format!("*({ty}*)&{place} = {}", packed(word)),
            }
        };
        let several = |words: &[Word]| {
            let (buffer, index) = (names::buffer(self.kernel, access.buffer), self.get(access.index).text);
            let (offset, ty) = (i64::from(access.offset) + words[0].items.start as i64, words[0].c_type());
            let items = format!("Items<{ty}, {}>{{{{{}}}}}", words.len(), list(words.iter().map(packed)));
            format!("store_across_warp({buffer}, {index}, {offset}, {items})")
        };
        let statements: Vec<_> = if is_across_warp(self.kernel, access, values.len()) {
            let each = words.len().div_ceil(words.len().div_ceil(WORDS_ACROSS_WARP));
            words.chunks(each).map(|words| if let [word] = words { one(word) } else { several(words) }).collect()
        } else {
            words.iter().map(one).collect()
        };
        for statement in statements {
            self.locate(access.loc);
            self.line_if_allowed(access, statement);
        }
    }

    /// One of several scalars that are stored together.
    fn item(&self, value: Value) -> Expr {
        match self.usage.rounded_from(value) {
            Some(source) => convert(self.get(source), self.kernel.type_of(value)),
            None => self.get(value),
        }
    }

    pub(super) fn pack(&self, items: &[Value], lane: Scalar, in_pairs: bool) -> Expr {
        let ty = self.kernel.type_of(items[0]);
        if let (&[low, high], true) = (items, in_pairs)
            && let Some(pair) = self.usage.computed_pair(low, high)
        {
            return self.pair(&pair, ty);
        }
        let bits = |item| self.item(item).to(ty.unsigned()).to(U32);
        match *items {
            [item] => self.get_as(item, lane),
            [low, high] => match (self.usage.rounded_from(low), self.usage.rounded_from(high)) {
                (Some(low), Some(high)) => Expr::call(U32, &format!("{ty}_pair"), [self.get(low), self.get(high)]),
                _ => Expr::compound(U32, format!("{} | {} << {}", bits(low), bits(high), ty.bits())).to(lane),
            },
            _ => Expr::call(U32, "pack_bytes", items.iter().map(|&item| bits(item))),
        }
    }
}
