
// The tables and histograms. Names reach the page as text nodes only, never as markup.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const grouped = new Intl.NumberFormat('en').format;
const samplesText = count => `${grouped(count)} sample${count === 1 ? '' : 's'}`;

function percent(share) {
  if (share > 0 && share < 0.0005) return '<0.1%';
  if (share < 1 && share >= 0.9995) return '>99.9%';
  return `${(100 * share).toFixed(1)}%`;
}

function points(change) {
  return Math.abs(change) < 0.0005 ? '0.0' : `${change > 0 ? '+' : ''}${(100 * change).toFixed(1)}`;
}

function amount(total, event) {
  if (!event.isTime) return grouped(total);
  return total >= 1e9 ? `${(total / 1e9).toFixed(2)} s` : `${(total / 1e6).toFixed(1)} ms`;
}

// Past 2^53 the page has lost digits, and shows none that it does not have.
function histValue(value, isFloat) {
  if (Number.isNaN(value)) return '-';
  return !isFloat && Number.isSafeInteger(value) ? grouped(value) : value.toPrecision(5);
}

function barCell(className, share, text) {
  const cell = element('td', {className}, text);
  cell.style.setProperty('--share', `${100 * share}%`);
  return cell;
}

// A column has a title, a value to sort an item by, and a cell that shows the value.
const numberColumn = (title, value, format = grouped) =>
  ({title, value, cell: number => element('td', {}, format(number))});
const shareColumn = (title, value) =>
  ({title, value, cell: share => barCell('share', share, percent(share))});
const nameColumn = (title, value, className = 'name') =>
  ({title, value, className, cell: text => element('td', {className, title: text}, text)});

function weightColumns(selection, title, weightOf) {
  const share = side => item => selection.share(weightOf(item), side);
  if (!selection.isComparison) return [shareColumn(title, share(NEW))];
  const change = item => share(NEW)(item) - share(BASE)(item);
  const cell = (size, item) =>
    element('td', {className: size < 0.0005 ? '' : change(item) > 0 ? 'more' : 'less'}, points(change(item)));
  return [{title: `${title} change`, value: item => Math.abs(change(item)), cell},
          shareColumn('Base', share(BASE)), shareColumn('New', share(NEW))];
}

class Table {
  static PAGE = 25;

  constructor(section, title, columns, items, onPick) {
    Object.assign(this, {section, title, columns, items, onPick, shown: Table.PAGE});
    this.sortBy(columns[0]);
  }

  sortBy(column) {
    const direction = column.className ? 1 : -1;
    this.sorted = column;
    this.items = this.items.map(item => ({item, value: column.value(item)}))
        .sort((a, b) => direction * ((a.value > b.value) - (a.value < b.value)))
        .map(entry => entry.item);
    this.draw();
  }

  draw() {
    const titles = this.columns.map(column => element('th', {
      className: column.className ?? '',
      ariaSort: column !== this.sorted ? null : column.className ? 'ascending' : 'descending',
      onclick: () => this.sortBy(column),
    }, column.title));
    const body = element('tbody');
    for (const item of this.items.slice(0, this.shown)) {
      body.append(element('tr', {className: 'pick', onclick: () => this.onPick(item)},
                          ...this.columns.map(column => column.cell(column.value(item), item))));
    }
    const left = this.items.length - this.shown;
    const showMore = () => {
      this.shown *= 4;
      this.draw();
    };
    this.section.replaceChildren(
        element('h2', {}, this.title),
        element('table', {}, element('thead', {}, element('tr', {}, ...titles)), body),
        left > 0 ? element('button', {onclick: showMore}, `Show more (${grouped(left)} left)`) : '');
  }
}

function showFunctions(section, selection, marked, onPick) {
  if (!selection.event.hasStack) return section.replaceChildren();
  const functions = selection.functionList ??= selection.functions();
  new Table(section, 'Functions', [
    ...weightColumns(selection, 'Self', item => item.self),
    ...weightColumns(selection, 'Total', item => item.weight),
    numberColumn('Samples', item => item.self.samples[NEW]),
    nameColumn('Function', item => names[item.name]),
    nameColumn('Module', item => data.modules[item.name], 'name minor'),
  ], functions.filter(item => !marked || marked[item.name]), item => onPick(names[item.name]));
}

function showKeys(section, selection, onPick) {
  const {event} = selection;
  if (event.keys.length === 0) return section.replaceChildren();
  const statistics = Object.entries(event.hist ? Histogram.PERCENTILES : {}).map(([title, rank]) =>
    numberColumn(title, group => (group.hist ??= selection.histogram(group.rows)).percentile(rank),
                 value => histValue(value, event.isFloat)));
  const metrics = data.metrics.map(metric => {
    const rows = metric.byKey ??= new Map(metric.rows.map(([key, value]) => [JSON.stringify(key), value]));
    const of = group => rows.get(JSON.stringify(event.keys.map((_, column) => group.value(column)))) ?? [null, '-'];
    return {title: metric.name, value: group => of(group)[0] ?? -Infinity, cell: (_, group) => element('td', {}, of(group)[1])};
  });
  new Table(section, `By ${event.keys.join(', ')}`, [
    ...weightColumns(selection, 'Share', group => group.weight),
    numberColumn('Samples', group => group.weight.samples[NEW]),
    numberColumn(event.isTime ? 'Time' : 'Events', group => group.weight.total[NEW], n => amount(n, event)),
    ...statistics,
    ...metrics,
    ...event.keys.map((key, column) => nameColumn(key, group => group.value(column))),
  ], selection.groupByKeys(), group => onPick(event.keys.map((_, column) => group.value(column))));
}

function histogramParts(title, hist) {
  const value = number => histValue(number, hist.isFloat);
  const statistics = Object.entries(Histogram.PERCENTILES)
      .map(([name, rank]) => `${name} ${value(hist.percentile(rank))}`);
  const bars = hist.bars(24), most = Math.max(...bars.map(bar => bar.count));
  const cells = (tag, texts) => texts.map(text => element(tag, {}, text));
  return [
    element('h2', {}, title),
    element('div', {className: 'statistics'},
            [`count ${grouped(hist.count)}`, `sum ${value(hist.sum)}`, ...statistics].join(' · ')),
    element('table', {}, element('tr', {}, ...cells('th', ['From', 'To', 'Count', 'Share']), element('th', {className: 'name'})),
            ...bars.map(({min, max, count}) => element('tr', {},
                ...cells('td', [value(min), value(max), grouped(count), percent(count / hist.count)]),
                barCell('bar', count / most, '')))),
  ];
}

function showHistograms(section, selection) {
  const {event, members} = selection;
  section.replaceChildren(...(event.hist ? event.sides : []).flatMap((_, side) => histogramParts(
      `Distribution of ${event.hist}${side === BASE ? ' in the base' : ''}`, selection.histogram(members, side))));
}
