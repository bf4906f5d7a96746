//! Keeps the keys of a secret text out of findings. No finding quotes its values in the first place.

use super::{Code, Finding};

impl Finding {
    /// The same finding, in words that quote nothing of the text.
    pub fn without_keys(self) -> Self {
        let what = match self.code {
            Code::Syntax => "it is not valid YAML",
            Code::YamlLimit => "it is too large or too deep to be read as YAML",
            Code::WrongType => "it is not the kind of YAML that the key's format takes",
            Code::RepeatedField => "a key is given twice and the first would be lost",
            Code::Conflict => "it sets a value that another fragment sets differently",
            Code::Schema => "it breaks a schema of the MergeTarget",
            Code::SopsInvalid if self.message.contains("the value at") => {
                "the SOPS file was changed after it was encrypted, so a value does not decrypt"
            }
            _ => return self,
        };
        // A schema's rule is the MergeTarget's text, and so is the description that may follow it.
        let rule = match self.message.rfind(" (rule /") {
            Some(start) if self.code == Code::Schema => &self.message[start..],
            _ => "",
        };
        Self { message: format!("{what}{rule}; its keys are secret, so none is named"), ..self }
    }
}
