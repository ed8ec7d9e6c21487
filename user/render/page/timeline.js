
// The timeline: what each slice of time weighs. A stall shows as a gap if nothing ran, and in the
// colour of bursts if other code did.

const TIMELINE_HEIGHT = 56, AXIS_HEIGHT = 18;
const BURST_COLOR = 'hsl(345 85% 52%)';

// In seconds since the start of the recording.
const timeOfSlice = index => Math.max(0, Math.min(index * data.time.slice - data.time.lead, data.time.duration));
const sliceAtTime = seconds => Math.max(0, Math.min(Math.round((seconds + data.time.lead) / data.time.slice), sliceCount));
const offsetText = seconds => `${Number(seconds.toFixed(3))}s`;
const clockText = seconds => new Date(1000 * (data.time.start + seconds)).toISOString().slice(data.time.duration > 86400 ? 5 : 11, 19).replace('T', ' ');

// The rows that were counted in each slice, and their entries there.
function entriesBySlice({members, rows: {firstSlice, slices}}) {
  const all = Array.from({length: sliceCount}, () => ({rows: [], entries: []}));
  for (const row of members) {
    for (let entry = firstSlice[row]; entry < firstSlice[row + 1]; entry++) {
      all[slices.index[entry]].rows.push(row);
      all[slices.index[entry]].entries.push(entry);
    }
  }
  return all;
}

// By row, the highest score of its names.
function scoreRows({members, rows: {count, start, cells}}, scoreOfName) {
  const scores = new Float64Array(count);
  for (const row of members) {
    for (let cell = start[row]; cell < start[row + 1]; cell++) scores[row] = Math.max(scores[row], scoreOfName[cells[cell]]);
  }
  return scores;
}

// Marks the rows with a name whose samples crowd into a few slices, far more than chance would have
// it. A program's long phases do so too, a little; so the bar rises until few rows are left.
function findBursts(selection) {
  const bySlice = entriesBySlice(selection);
  const {start, cells, slices} = selection.rows, column = () => new Float64Array(names.length);
  const [sums, squares, here] = [column(), column(), column()], lastEntry = column().fill(-1);
  for (const {rows, entries} of bySlice) {
    const touched = [];
    rows.forEach((row, i) => {
      for (let cell = start[row]; cell < start[row + 1]; cell++) {
        const name = cells[cell];
        if (lastEntry[name] === entries[i]) continue;
        lastEntry[name] = entries[i];
        if (here[name] === 0) touched.push(name);
        here[name] += slices.samples[entries[i]];
      }
    });
    for (const name of touched) {
      sums[name] += here[name];
      squares[name] += here[name] ** 2;
      here[name] = 0;
    }
  }
  const busy = bySlice.filter(slice => slice.rows.length > 0).length, usual = selection.whole.samples[NEW] / busy;
  const crowding = sums.map((sum, name) => squares[name] / sum > usual / 5 ? (squares[name] / sum - 4) * busy / sum : 0);
  const scores = scoreRows(selection, crowding);
  const samplesAbove = bar => selection.members.reduce((all, row) => all + (scores[row] > bar ? selection.rows.samples[row] : 0), 0);
  let bar = 4;
  while (samplesAbove(bar) > 0.12 * selection.whole.samples[NEW]) bar *= 1.5;
  return Uint8Array.from(scores, score => score > bar);
}

class Timeline {
  // `on` has choose(range or null) and tell(lines or null, x, y).
  constructor(canvas, on) {
    Object.assign(this, {canvas, on, anchor: null});
    const rangeTo = event => {
      const slice = this.sliceAt(event);
      return [Math.min(this.anchor, slice), Math.max(this.anchor, slice) + 1];
    };
    canvas.onpointerdown = event => {
      if (event.button !== 0) return;
      this.anchor = this.sliceAt(event);
      if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = event => {
      if (this.anchor !== null) this.paint(rangeTo(event));
      on.tell(this.describe(this.sliceAt(event)), event.clientX, event.clientY);
    };
    canvas.onpointerup = event => {
      if (this.anchor === null) return;
      const range = rangeTo(event);
      this.anchor = null;
      on.choose(range);
    };
    canvas.onpointercancel = canvas.onpointerleave = () => {
      this.anchor = null;
      on.tell(null);
      this.paint();
    };
    canvas.onkeydown = event => this.press(event);
    new ResizeObserver(() => requestAnimationFrame(() => this.paint())).observe(canvas.parentNode);
  }

  // `selection` covers all the time; `marked` is by name, or null without a search.
  show(selection, range, marked) {
    if (selection !== this.selection || marked !== this.marked) this.weigh(selection, marked);
    Object.assign(this, {selection, range, marked});
    this.paint();
  }

  weigh(selection, marked) {
    const {firstSlice, slices, state} = selection.rows;
    this.colors = marked ? [null, MATCH_COLOR] : state ? STATE_COLORS : [null, BURST_COLOR];
    const layerOf = marked ? scoreRows(selection, Uint8Array.from(marked)) : state ?? (selection.bursts ??= findBursts(selection));
    this.layers = Array.from({length: sliceCount}, () => this.colors.map(() => 0));
    for (const row of selection.members) {
      for (let entry = firstSlice[row]; entry < firstSlice[row + 1]; entry++) {
        for (let slice = Math.max(0, Math.floor(slices.from[entry])); slice <= slices.index[entry]; slice++) {
          this.layers[slice][layerOf[row]] += totalWithin(slices, entry, slice, slice + 1);
        }
      }
    }
    this.totals = this.layers.map(layers => layers.reduce((a, b) => a + b));
    this.hasBursts = !marked && !state && this.layers.some(layers => layers[1] > 0);
  }

  sliceAt({clientX}) {
    const area = this.canvas.getBoundingClientRect();
    return Math.max(0, Math.min(Math.floor(sliceCount * (clientX - area.left) / area.width), sliceCount - 1));
  }

  describe(slice) {
    const {event, members, rows: {start, cells, firstSlice, slices}} = this.selection, leaves = new Map();
    for (const row of members) {
      for (let entry = firstSlice[row]; entry < firstSlice[row + 1]; entry++) {
        if (slices.index[entry] < slice || slices.from[entry] >= slice + 1) continue;
        const leaf = cells[start[row + 1] - 1];
        leaves.set(leaf, (leaves.get(leaf) ?? 0) + totalWithin(slices, entry, slice, slice + 1));
      }
    }
    return [`${offsetText(timeOfSlice(slice))} to ${offsetText(timeOfSlice(slice + 1))} · ${clockText(timeOfSlice(slice))} UTC`,
            `${amount(this.totals[slice], event.unit)} of ${event.name}`,
            ...[...leaves].sort((a, b) => b[1] - a[1]).slice(0, 3)
                .map(([leaf, total]) => `${percent(total / this.totals[slice] || 0)} ${fitName(names[leaf] ?? '', 70)}`)];
  }

  paint(range = this.range) {
    if (!this.selection) return;
    const width = this.canvas.clientWidth, step = width / sliceCount, most = Math.max(...this.totals);
    const context = sizeCanvas(this.canvas, width, TIMELINE_HEIGHT + AXIS_HEIGHT), plain = styleOf('--bar');
    const snap = x => step < 1 ? x : Math.round(x * devicePixelRatio) / devicePixelRatio;
    if (range) {
      context.fillStyle = styleOf('--wash');
      context.fillRect(range[0] * step, 0, (range[1] - range[0]) * step, TIMELINE_HEIGHT + AXIS_HEIGHT);
    }
    this.layers.forEach((layers, slice) => {
      // The recording covers only a part of its first and last slice, which must not look like stalls.
      const [from, to] = [slice, slice + 1].map(border => (timeOfSlice(border) + data.time.lead) / data.time.slice);
      const x = snap(from * step), size = Math.max(snap(to * step) - x - (step > 5 ? 1 : 0), 0);
      const full = Math.max(most * (to - from), this.totals[slice]);
      let y = TIMELINE_HEIGHT;
      context.globalAlpha = !range || (slice >= range[0] && slice < range[1]) ? 1 : 0.35;
      layers.forEach((total, layer) => {
        const height = (TIMELINE_HEIGHT - 2) * total / full || 0;
        context.fillStyle = this.colors[layer] ?? plain;
        context.fillRect(x, y -= height, size, height);
      });
    });
    Object.assign(context, {globalAlpha: 1, fillStyle: styleOf('--faint')});
    this.paintAxis(context, width);
  }

  // Long recordings are read by the clock.
  paintAxis(context, width) {
    const {start, lead, slice, duration} = data.time, byClock = duration > 120;
    const least = duration * (duration > 86400 ? 130 : 80) / width;
    const steps = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200];
    const step = steps.find(each => each >= least) ?? 86400 * Math.ceil(least / 86400);
    for (let time = byClock ? step - start % step : 0; time < duration; time += step) {
      const x = width * (time + lead) / (slice * sliceCount), text = byClock ? clockText(time + 0.001) : offsetText(time);
      context.fillRect(x, TIMELINE_HEIGHT, 1, 5);
      if (x + 3 + context.measureText(text).width < width) context.fillText(text, x + 3, TIMELINE_HEIGHT + 10);
    }
  }

  // The arrows move the range, and with Shift its end.
  press(event) {
    const step = {ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10}[event.key];
    if (!Number.isInteger(step) || event.altKey) return;
    event.preventDefault();
    if (!this.range) return this.on.choose([0, 1]);
    const [from, to] = this.range, moved = Math.max(-from, Math.min(step, sliceCount - to));
    this.on.choose(event.shiftKey ? [from, Math.max(from + 1, Math.min(to + step, sliceCount))] : [from + moved, to + moved], true);
  }
}
