//! For each cell of an array, a set of past accesses.
//!
//! Nearly every set of a large array has at most one member, so a cell is one record of 12 bytes that can also point to
//! a list. Cells come in pages, which exist only while they hold something.

use super::order::Moment;

/// How many accesses a kernel's text may have.
pub const MOST_TOUCHES: usize = (1 << 21) - 2;

const PAGE: usize = 256;
const EXCLUSIVE: u32 = 1 << 10;

/// One access: who made it, when, and by which instruction.
#[derive(Clone, Copy)]
pub struct Record {
    block: u32,
    time: u32,
    /// From the top: 21 bits of the touch's number plus one, [`EXCLUSIVE`], and 10 bits of the rank.
    tag: u32,
}

impl Record {
    const NONE: Record = Record { block: 0, time: 0, tag: 0 };
    /// The tag of a cell whose `block` is the number of a list.
    const LIST: u32 = u32::MAX;

    pub fn new(moment: Moment, touch: u32) -> Record {
        Record { block: moment.block, time: moment.time, tag: (touch + 1) << 11 | moment.rank }
    }

    pub fn moment(self) -> Moment {
        Moment { block: self.block, rank: self.tag % EXCLUSIVE, time: self.time }
    }

    pub fn touch(self) -> u32 {
        (self.tag >> 11) - 1
    }

    /// Whether this write also stands for a read, or for a write of other bits, and so races with any other write.
    pub fn is_exclusive(self) -> bool {
        self.tag & EXCLUSIVE != 0
    }

    pub fn exclusive_if(self, exclusive: bool) -> Record {
        Record { tag: self.tag | if exclusive { EXCLUSIVE } else { 0 }, ..self }
    }

    /// Whether the thread that made `old` made this one too, and no earlier.
    pub fn continues(self, old: Record) -> bool {
        self.thread() == old.thread() && self.time >= old.time
    }

    fn thread(self) -> (u32, u32) {
        (self.block, self.tag % EXCLUSIVE)
    }
}

/// How an old record relates to a new one of the same set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It happens before the new one, which therefore races with all that it would.
    Superseded,
    /// It races with everything to come, so it alone is worth keeping.
    Stranded,
    Concurrent,
}

struct Page {
    cells: [Record; PAGE],
    used: u32,
}

#[derive(Default)]
pub struct Records {
    pages: Vec<Option<Box<Page>>>,
    #[expect(clippy::vec_box, reason = "a page moves between the two lists without a copy")]
    spare_pages: Vec<Box<Page>>,
    lists: Vec<Vec<Record>>,
    spare_lists: Vec<u32>,
}

impl Records {
    /// The set of `cell`, with the newest last.
    #[inline(always)]
    pub fn get(&self, cell: usize) -> &[Record] {
        let Some(Some(page)) = self.pages.get(cell / PAGE) else { return &[] };
        match &page.cells[cell % PAGE] {
            Record { tag: 0, .. } => &[],
            Record { tag: Record::LIST, block: list, .. } => &self.lists[*list as usize],
            one => std::slice::from_ref(one),
        }
    }

    /// Makes `members` the set of `cell`.
    #[inline(always)]
    pub fn assign(&mut self, cell: usize, members: &[Record]) {
        let record = match members {
            [] if self.get(cell).is_empty() => return,
            [] => None,
            [only] => Some(*only),
            _ => Some(self.new_list(members)),
        };
        self.replace(cell, record);
    }

    /// Gives what a cell holds to point to a list of these members.
    fn new_list(&mut self, members: &[Record]) -> Record {
        let list = self.spare_lists.pop().unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.lists.len() as u32 - 1
        });
        members.clone_into(&mut self.lists[list as usize]);
        Record { block: list, time: 0, tag: Record::LIST }
    }

    fn replace(&mut self, cell: usize, record: Option<Record>) {
        if self.pages.len() <= cell / PAGE {
            self.pages.resize_with(cell / PAGE + 1, || None);
        }
        let place = &mut self.pages[cell / PAGE];
        let blank = || Box::new(Page { cells: [Record::NONE; PAGE], used: 0 });
        let page = place.get_or_insert_with(|| self.spare_pages.pop().unwrap_or_else(blank));
        let old = std::mem::replace(&mut page.cells[cell % PAGE], record.unwrap_or(Record::NONE));
        page.used = page.used + u32::from(record.is_some()) - u32::from(old.tag != 0);
        if page.used == 0 {
            self.spare_pages.extend(place.take());
        }
        if old.tag == Record::LIST {
            self.spare_lists.push(old.block);
        }
    }

    /// Adds `new` to the set of `cell`, and drops members that can no longer show a race that the rest do not.
    #[inline(always)]
    pub fn insert(&mut self, cell: usize, new: Record, standing: impl Fn(Record) -> Standing) {
        let page = self.pages.get_mut(cell / PAGE).and_then(Option::as_mut);
        let Some(old) = page.map(|page| &mut page.cells[cell % PAGE]).filter(|old| old.tag != 0) else {
            return self.replace(cell, Some(new));
        };
        if old.tag != Record::LIST {
            match standing(*old) {
                Standing::Superseded => *old = new,
                Standing::Stranded => {}
                Standing::Concurrent => {
                    let both = [*old, new];
                    self.assign(cell, &both);
                }
            }
            return;
        }
        let list = &mut self.lists[old.block as usize];
        list.pop_if(|last| new.continues(*last));
        if list.len() == list.capacity()
            && let Some(stranded) = prune(list, standing)
        {
            return self.replace(cell, Some(stranded));
        }
        list.push(new);
    }

    /// Empties every set.
    pub fn clear(&mut self) {
        for mut page in self.pages.drain(..).flatten() {
            *page = Page { cells: [Record::NONE; PAGE], used: 0 };
            self.spare_pages.push(page);
        }
        self.spare_lists.clear();
        self.spare_lists.extend(0..self.lists.len() as u32);
    }
}

/// Gives a stranded member if there is one. Else it thins out a full list, and leaves room for as many again, so
/// that the cost for each insertion stays small.
#[inline(never)]
fn prune(list: &mut Vec<Record>, standing: impl Fn(Record) -> Standing) -> Option<Record> {
    if let Some(stranded) = list.iter().find(|old| standing(**old) == Standing::Stranded) {
        return Some(*stranded);
    }
    list.retain(|old| standing(*old) == Standing::Concurrent);
    list.sort_unstable_by_key(|old| (old.thread(), std::cmp::Reverse(old.time)));
    list.dedup_by_key(|old| old.thread());
    list.reserve(list.len());
    None
}
