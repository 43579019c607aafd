// Puts the sections together. The files of base/ and then those of sections/ share one scope, and `main` runs last.

async function main() {
  const page = document.querySelector("main");
  const section = (id, title) => page.appendChild(el("section", { id, "aria-label": title }));
  try {
    await fillSections(section);
  } catch (error) {
    page.prepend(
      el(
        "p",
        { class: "warning" },
        `The charts could not be drawn (${error}). They need a whole file, and a browser from 2024 or later.`,
      ),
    );
    throw error;
  } finally {
    const link = (node) => node.firstChild && el("a", { href: `#${node.id}` }, node.ariaLabel);
    fill(document.querySelector("nav"), [...page.querySelectorAll("section")].map(link), themeButton());
    page.removeAttribute("aria-busy");
  }
}

async function fillSections(section) {
  const [report, flames, code, span, packedSeries] = await Promise.all(
    ["kernels", "flames", "code", "span", "series"].map((name) => unpack(name)),
  );
  const [timeline, kernels, details, source, parts] = [
    "Timeline",
    "Kernels",
    "Details",
    "Source",
    "Parts",
  ].map((title) => section(title.toLowerCase(), title));
  report.kernels.forEach((kernel, rank) => (kernel.colour = PALETTE[rank % PALETTE.length]));
  const kernelOf = new Map(report.kernels.map((kernel) => [kernel.mangled_name, kernel]));
  const sourceView = new SourceView(source, code?.instruction_bytes);

  const pick = async (kernel) => {
    if (!kernel || kernel === table.picked) return;
    table.mark(kernel);
    const positions = [...(code?.kernels ?? []).keys()].filter(
      (at) => code.kernels[at] === kernel.mangled_name,
    );
    const listings = await Promise.all(positions.map((at) => unpack("listing", at)));
    if (kernel !== table.picked) return;
    fill(details, kernelDetails(kernel, listings, report, pick));
    const absent = code?.left_out.includes(kernel.mangled_name)
      ? "The page has no room for this kernel's code. To see it, add --kernel."
      : "This kernel's instructions were not measured.";
    if (listings.length) sourceView.show(listings);
    else fill(source, code && [heading("Source"), hint(absent)]);
  };
  const table = kernelTable(report, pick);
  fill(kernels, kernelSection(report, table));
  await pick(report.kernels[0]);

  const graphs = flames.map((packed) => flameCard(packed, Boolean(span))).filter(Boolean);
  fill(parts, graphs.length > 0 && [heading("Parts of the program"), graphs]);
  if (!span) return;
  const [allSeries, data] = [packedSeries.map(unpackSeries), await unpackTimeline()];
  document.getElementById("overview").append(...overTimeCharts(allSeries, span).flat().filter(Boolean));
  const counters = allSeries.filter((series) => series.title !== "GPU busy"); // the streams show that, finer
  if (data.lanes.length)
    fill(
      timeline,
      new Timeline(data, counters, span, kernelOf, (symbol) => pick(kernelOf.get(symbol))).section(
        report.keeps_timing,
      ),
    );
}
