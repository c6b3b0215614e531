// The commissioning record: the verdict and the signatures on page one, then every check.

#import "frame.typ": *

#let facts = content.facts.to-dict()

#set document(title: "Commissioning record", author: "deltaomics")
#set text(9.5pt, ink, font: settings.fonts, lang: "en", number-width: "tabular")
#set par(leading: 0.5em, spacing: 0.9em)
#show heading: set text(10.5pt, accent, weight: 600)
#show heading: set block(above: 5.5mm, below: 2.4mm)
#set table(stroke: (_, y) => (bottom: if y == 0 { 0.7pt + ink } else { rule }), inset: (x: 1.4mm, y: 1.25mm))
#set page(
  paper: "a4",
  margin: (x: 15mm, top: 17mm, bottom: 17mm),
  footer: context lesser[
    Research software, not a medical device. #h(1fr) #shortened(facts.Host, 30) · #facts.Date ·
    Page #counter(page).display() of #counter(page).final().first()
  ],
)

#text(12pt, accent)[*deltaomics* #h(2mm) #text(ink)[Commissioning record]]
#v(-1mm)
#line(length: 100%, stroke: 1.2pt + accent)
#v(1.5mm)
#text(16pt, if content.passed { ink } else { warm }, weight: 600, content.verdict)
#v(1mm)
#grid(
  columns: (1fr, 1fr, 1fr, 1.4fr), gutter: 4mm,
  ..content.facts.map(((name, value)) => stack(spacing: 2mm, overline(name), breakable(from: 24, value))),
)
#if content.troubles.len() > 0 { notice("The run met trouble", content.troubles) }

= Sign-off
These phantoms were sent to the running service over DICOM, and measured by its workers under this site's settings. They
test the installation. They test neither the planning system's export nor any model's predictions.
#for role in ("Performed by", "Approved by") {
  v(8mm)
  grid(
    columns: (2fr, 2fr, 1fr), column-gutter: 6mm, inset: (top: 1.5mm), stroke: (top: 0.5pt + ink),
    overline(role), overline("Signature"), overline("Date"),
  )
}

= Phantoms
#grid(columns: (auto, 1fr), gutter: 3mm, ..content.phantoms.map(((name, about)) => (strong(name), about)).flatten())

#for section in content.sections {
  heading(section.title)
  block(sticky: true, below: 2mm, lesser(section.method))
  set text(8.8pt)
  table(
    columns: (1.5fr, 2.3fr, 0.9fr, 0.9fr, 0.9fr, 0.9fr, 0.6fr),
    align: (left, left, right, right, right, right, right),
    table.header(..("Phantom", "Quantity", "Expected", "Measured", "Difference", "Tolerance", "Result").map(overline)),
    ..section.rows.map(row => (
      ..row.cells.map(cell => breakable(from: 24, cell)),
      if row.passed { text(accent)[Pass] } else { text(warm, weight: 700)[FAIL] },
    )).flatten(),
  )
}
