//! A safe handle on libyaml's event parser. Go's reader is a port of the same C code, so the two
//! nearly agree on what is YAML, which a YAML 1.2 parser would not. `go.rs` has the differences.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use compact_str::CompactString;

use super::node::Style;

pub enum Event {
    DocumentStart,
    DocumentEnd,
    StreamStart,
    StreamEnd,
    Alias(String),
    Scalar(CompactString, Style, Properties),
    ListStart(Layout, Properties),
    MapStart(Layout, Properties),
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Block,
    /// In brackets or braces.
    Flow,
}

pub struct Properties {
    pub anchor: Option<String>,
    pub tag: Option<String>,
}

/// Lines and columns count from 1; `offset` is in bytes.
#[derive(Clone, Copy)]
pub struct Mark {
    pub line: u32,
    pub column: u32,
    pub offset: usize,
}

pub struct SyntaxError {
    pub problem: String,
    pub mark: Mark,
    /// Where the construct that the parser was reading began.
    pub opened: Option<Mark>,
}

pub struct Parser<'a> {
    /// On the heap and behind a raw pointer, because libyaml keeps a pointer to it.
    raw: *mut unsafe_libyaml::yaml_parser_t,
    input: PhantomData<&'a str>,
}

impl<'a> Parser<'a> {
    pub fn new(input: &'a str) -> Self {
        let raw = Box::into_raw(Box::new(MaybeUninit::<unsafe_libyaml::yaml_parser_t>::uninit())).cast();
        // SAFETY: `raw` is a live allocation of the right type, and `input` outlives the parser.
        // Initialising cannot fail: this port aborts when memory runs out.
        unsafe {
            let _ = unsafe_libyaml::yaml_parser_initialize(raw);
            unsafe_libyaml::yaml_parser_set_encoding(raw, unsafe_libyaml::YAML_UTF8_ENCODING);
            unsafe_libyaml::yaml_parser_set_input_string(raw, input.as_ptr(), input.len() as u64);
        }
        Self { raw, input: PhantomData }
    }

    /// The next event, with where it starts and ends.
    pub fn next(&mut self) -> Result<(Event, Mark, Mark), SyntaxError> {
        let mut event = MaybeUninit::<unsafe_libyaml::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised. A successful call fills `event`, which is copied
        // before it is freed.
        unsafe {
            if unsafe_libyaml::yaml_parser_parse(self.raw, event.as_mut_ptr()).fail {
                return Err(self.error());
            }
            let filled = event.assume_init_ref();
            let copy = (copy_event(filled), mark(filled.start_mark), mark(filled.end_mark));
            unsafe_libyaml::yaml_event_delete(event.as_mut_ptr());
            Ok(copy)
        }
    }

    fn error(&self) -> SyntaxError {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        unsafe {
            let parser = &*self.raw;
            SyntaxError {
                problem: copy_text(parser.problem.cast()).unwrap_or_default(),
                mark: mark(parser.problem_mark),
                opened: (!parser.context.is_null()).then(|| mark(parser.context_mark)),
            }
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` came from `Box::into_raw` in `new` and is not used again.
        unsafe {
            unsafe_libyaml::yaml_parser_delete(self.raw);
            drop(Box::from_raw(self.raw.cast::<MaybeUninit<unsafe_libyaml::yaml_parser_t>>()));
        }
    }
}

fn mark(mark: unsafe_libyaml::yaml_mark_t) -> Mark {
    Mark { line: mark.line as u32 + 1, column: mark.column as u32 + 1, offset: mark.index as usize }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy_text(text: *const c_char) -> Option<String> {
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// `event` was filled by the parser and not yet freed.
unsafe fn copy_event(event: &unsafe_libyaml::yaml_event_t) -> Event {
    // SAFETY: each arm reads the member of the union that the event's type names.
    unsafe {
        let properties =
            |anchor: *mut u8, tag: *mut u8| Properties { anchor: copy_text(anchor.cast()), tag: copy_text(tag.cast()) };
        let data = &event.data;
        match event.type_ {
            unsafe_libyaml::YAML_STREAM_START_EVENT => Event::StreamStart,
            unsafe_libyaml::YAML_DOCUMENT_START_EVENT => Event::DocumentStart,
            unsafe_libyaml::YAML_DOCUMENT_END_EVENT => Event::DocumentEnd,
            unsafe_libyaml::YAML_ALIAS_EVENT => Event::Alias(copy_text(data.alias.anchor.cast()).unwrap_or_default()),
            unsafe_libyaml::YAML_SCALAR_EVENT => {
                let scalar = data.scalar;
                let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                let style = match scalar.style {
                    unsafe_libyaml::YAML_PLAIN_SCALAR_STYLE => Style::Plain,
                    unsafe_libyaml::YAML_LITERAL_SCALAR_STYLE => Style::Literal,
                    unsafe_libyaml::YAML_FOLDED_SCALAR_STYLE => Style::Folded,
                    _ => Style::Quoted,
                };
                let text = CompactString::from_utf8(bytes).unwrap_or_else(|_| CompactString::from_utf8_lossy(bytes));
                Event::Scalar(text, style, properties(scalar.anchor, scalar.tag))
            }
            unsafe_libyaml::YAML_SEQUENCE_START_EVENT => {
                let list = data.sequence_start;
                let is_flow = list.style == unsafe_libyaml::YAML_FLOW_SEQUENCE_STYLE;
                Event::ListStart(if is_flow { Layout::Flow } else { Layout::Block }, properties(list.anchor, list.tag))
            }
            unsafe_libyaml::YAML_MAPPING_START_EVENT => {
                let map = data.mapping_start;
                let is_flow = map.style == unsafe_libyaml::YAML_FLOW_MAPPING_STYLE;
                Event::MapStart(if is_flow { Layout::Flow } else { Layout::Block }, properties(map.anchor, map.tag))
            }
            unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => Event::End,
            _ => Event::StreamEnd,
        }
    }
}
