// What is wrong with the page as it is laid out now, in words.
(() => {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");

  // The corners of a label, less its leading. A turned label's own box is far smaller than the one around it.
  function corners(label) {
    const {x, y, width, height} = label.getBBox(), top = y + 0.15 * height, bottom = y + 0.85 * height;
    return [[x, top], [x + width, top], [x + width, bottom], [x, bottom]]
      .map(point => new DOMPoint(...point).matrixTransform(label.getScreenCTM()));
  }
  // Two rectangles overlap unless the direction of some side keeps them apart.
  const apart = (one, other) => [1, 3].some(corner => {
    const along = points => points.map(p => p.x * (one[corner].x - one[0].x) + p.y * (one[corner].y - one[0].y));
    return Math.max(...along(one)) <= Math.min(...along(other)) || Math.max(...along(other)) <= Math.min(...along(one));
  });

  for (const figure of document.querySelectorAll(".chart, .card svg")) {
    if (!figure.checkVisibility()) continue;
    const frame = figure.getBoundingClientRect();
    const labels = [...figure.querySelectorAll("text")]
      .filter(label => label.textContent.trim() && label.getBoundingClientRect().width && !label.closest(".hoverlayer"))
      .filter(label => getComputedStyle(label).opacity !== "0")
      .map(label => [label.textContent, corners(label)]);
    labels.forEach(([text, box], index) => {
      if (box.some(p => p.x < frame.left - 2 || p.x > frame.right + 2 || p.y < frame.top - 2 || p.y > frame.bottom + 2))
        faults.push(`"${text}" is cut off`);
      for (const [otherText, other] of labels.slice(0, index))
        if (!apart(box, other) && !apart(other, box)) faults.push(`"${text}" overlaps "${otherText}"`);
    });
    if (!figure.querySelector(".trace path, .trace .point, .hm image, .shapelayer path, :scope > :is(rect, circle)"))
      faults.push("a figure is empty");
    for (const trace of figure.data ?? [])
      if (!trace.hovertemplate && !trace.hoverinfo) faults.push(`the hover of "${trace.name}" is a raw number`);
  }
  return faults;
})()
