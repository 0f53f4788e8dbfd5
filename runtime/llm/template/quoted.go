package template

// RenderQuoted returns the text that Encode tokenizes, with ParseSpecial and Quoted set.
func (t *Template) RenderQuoted(c Chat) (string, error) { return t.render(c, t.tokenizer.Quote) }
