//! The warnings that go with an answer. A damaged log can have any number of gaps, so only the first are kept.

const MOST_LISTED: usize = 200;

#[derive(Default)]
pub struct Notes {
    listed: Vec<String>,
    left_out: u64,
}

impl Notes {
    pub fn add(&mut self, note: String) {
        if self.listed.len() < MOST_LISTED {
            self.listed.push(note);
        } else {
            self.left_out += 1;
        }
    }

    pub fn into_list(mut self) -> Vec<String> {
        if self.left_out > 0 {
            self.listed.push(format!("and {} more gaps and notes", self.left_out));
        }
        self.listed
    }
}
