package render

import (
	"embed"
	"html/template"
	"io"
)

//go:embed page
var pageFiles embed.FS

// pageData is what the page's script reads.
type pageData struct {
	*View
	Fills   []string `json:"fills"`
	Folds   []fold   `json:"folds"`
	ByError bool     `json:"byError"`
}

func (v *View) writePage(w io.Writer) error {
	data := pageData{View: v, Folds: v.folds()}
	for _, n := range v.Nodes {
		data.Fills = append(data.Fills, v.fill(n))
		data.ByError = data.ByError || n.SQNR != nil
	}
	read := func(name string) (string, error) {
		text, err := pageFiles.ReadFile("page/" + name)
		return string(text), err
	}
	page, err := template.New("page.html").Funcs(template.FuncMap{
		"script": func(name string) (template.JS, error) { text, err := read(name); return template.JS(text), err },
		"style":  func(name string) (template.CSS, error) { text, err := read(name); return template.CSS(text), err },
	}).ParseFS(pageFiles, "page/page.html")
	if err != nil {
		return err
	}
	return page.Execute(w, data)
}
