from docs.generate.pages import PAGES, text_of

for path in PAGES:
    path.write_text(text_of(path))
