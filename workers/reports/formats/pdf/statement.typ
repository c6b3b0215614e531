// The layout of a necrosis or bevacizumab report.

#import "frame.typ": *
#let (heading: head, headlines, groups, illustrations, remarks, changes, versions) = content
#show: frame.with(head)

#for line in headlines {
  block(width: 100%, fill: tint, radius: 2pt, inset: 4mm, above: 3mm, below: 0mm, breakable: false, grid(
    columns: (auto, 1fr, auto), column-gutter: 6mm, align: horizon,
    box(width: 30mm, lines(overline(breakable(line.subject)), text(if line.figure.len() > 8 { 13pt } else { 22pt }, weight: 700, line.figure))),
    text(10.5pt, breakable(from: 40, line.sentence)),
    if line.span != none { gauge(line.span, 36mm) },
  ))
}
#if headlines.len() > 0 { block(above: 2mm, lesser[A prediction is not treatment advice.]) }

#for group in groups {
  heading(level: 2, breakable(from: 40, group.title))
  table(
    columns: (62mm, 42mm, 1fr), stroke: (bottom: rule), inset: (x: 1.4mm, y: 1.3mm),
    ..group.rows.map(((name, shown, note)) => (
      breakable(from: 32, name), text(weight: 600, breakable(from: 22, shown)), lesser(breakable(from: 40, note)),
    )).flatten(),
  )
}

#for one in illustrations {
  block(breakable: false, above: 6mm, {
    if one.wide != none { image(bytes(one.wide), format: "svg", width: 100%) }
    for row in one.slices.chunks(4) { stack(dir: ltr, spacing: 1mm, ..row.map(figure => slice(figure, 44.2mm))) }
    block(above: 2mm, lesser(breakable(from: 70, one.caption)))
  })
}

#set text(8.5pt)
#for (title, sentences) in (("Method and limits", remarks), ("All changes", changes), ("Versions", versions)) {
  if sentences.len() > 0 {
    heading(level: 2, title)
    breakable(from: 70, list(..sentences))
  }
}
