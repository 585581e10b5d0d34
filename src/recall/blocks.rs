//! Texts kept in blocks of one size.
//!
//! On the heap, long-lived texts of every length lie among each request's short-lived ones and pin their pages, so a
//! full cache takes nearly twice its size. Here any freed block fits any later text.

pub const BLOCK: usize = 128;
/// Blocks are allocated this many at a time.
const SEGMENT: usize = 4096;

#[derive(Default)]
pub struct Blocks {
    segments: Vec<Box<[[u8; BLOCK]]>>,
    /// For each block, the next of its text or of the free list.
    next: Vec<u32>,
    first_free: u32,
    free: usize,
}

/// Where a text is. It must be given back to [`Blocks::release`].
pub struct Text {
    first: u32,
    length: usize,
}

impl Text {
    pub fn len(&self) -> usize {
        self.length
    }
}

impl Blocks {
    pub fn write(&mut self, text: &str) -> Text {
        let mut first = 0;
        // From the end, so that each block's successor is known.
        for piece in text.as_bytes().chunks(BLOCK).rev() {
            let block = self.take();
            self.segments[block / SEGMENT][block % SEGMENT][..piece.len()].copy_from_slice(piece);
            self.next[block] = first;
            first = block as u32;
        }
        Text { first, length: text.len() }
    }

    pub fn read(&self, text: &Text) -> Option<String> {
        let mut bytes = Vec::with_capacity(text.length.next_multiple_of(BLOCK));
        let mut block = text.first as usize;
        while bytes.len() < text.length {
            bytes.extend_from_slice(&self.segments[block / SEGMENT][block % SEGMENT]);
            block = self.next[block] as usize;
        }
        bytes.truncate(text.length);
        String::from_utf8(bytes).ok()
    }

    pub fn release(&mut self, text: Text) {
        let mut block = text.first;
        for _ in 0..text.length.div_ceil(BLOCK) {
            let next = std::mem::replace(&mut self.next[block as usize], self.first_free);
            self.first_free = block;
            self.free += 1;
            block = next;
        }
    }

    fn take(&mut self) -> usize {
        if self.free > 0 {
            let block = self.first_free as usize;
            self.first_free = self.next[block];
            self.free -= 1;
            return block;
        }
        if self.next.len() == self.segments.len() * SEGMENT {
            self.segments.push(vec![[0; BLOCK]; SEGMENT].into());
        }
        self.next.push(0);
        self.next.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_stay_whole_and_freed_blocks_are_used_again() {
        let (mut blocks, mut random) = (Blocks::default(), fastrand::Rng::with_seed(1));
        let mut kept = Vec::new();
        for number in 0..3000 {
            let text = format!("é{number}").repeat(random.usize(..4000) >> random.u8(..12));
            kept.push((blocks.write(&text), text));
            if kept.len() > 300 {
                let (place, text) = kept.swap_remove(random.usize(..300));
                assert_eq!(blocks.read(&place), Some(text));
                blocks.release(place);
            }
        }
        let used: usize = kept.iter().map(|(_, text)| text.len().div_ceil(BLOCK)).sum();
        assert_eq!(blocks.next.len(), used + blocks.free);
        assert!(blocks.next.len() < 2 * used);
    }
}
