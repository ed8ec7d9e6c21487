
// The controls of a page that a daemon serves. Each asks the daemon for another page.

const RECENT_SPANS = [['5 minutes', '-5m', 300], ['Hour', '-1h', 3600], ['Day', '-1d', 86400]];
const NO_SPAN = {from: null, to: null, seconds: null};
const isoText = seconds => new Date(1000 * seconds).toISOString().replace(/\.\d+Z/, 'Z');

class HistoryBar {
  constructor(served, address) {
    Object.assign(this, {address, asked: new URLSearchParams(location.search), chosen: null});
    const isOfBase = name => name.startsWith('base_');
    this.noBase = Object.fromEntries([...this.asked.keys()].filter(isOfBase).map(name => [name, null]));
    byId('history').hidden = false;
    byId('kept').textContent = `Kept since ${isoText(served.from).replace('T', ' ').replace('Z', ' UTC')}`;
    for (const name of ['base_from', 'base_to']) byId(name).value = this.asked.get(name) ?? '';
    this.showRecent(served);
    this.showNarrowed(served, name => !isOfBase(name) && !(name in NO_SPAN) && name !== 'query');
    this.showImages(served.images);

    const onSubmit = (id, changes) => byId(id).onsubmit = event => {
      event.preventDefault();
      const values = changes();
      if (values) this.open(values);
    };
    onSubmit('span', () => this.typedSpan());
    onSubmit('compare', () => this.typedBase());
    for (const id of ['from', 'to']) byId(id).oninput = () => this.chosen = null;
    byId('base_from').oninput = byId('base_to').oninput = () => byId('base_from').setCustomValidity('');
    byId('markbase').onclick = () => {
      const [from, to] = this.chosen?.map(isoText) ?? [byId('from').value, byId('to').value];
      byId('base_from').value = from;
      byId('base_to').value = to;
      byId('base_from').oninput();
    };
    Object.assign(byId('endcompare'), {hidden: Object.keys(this.noBase).length === 0, onclick: () => this.open(this.noBase)});
  }

  // A null removes a parameter. What was chosen within the page stays, but for its time and zoom.
  open(changes) {
    const parameters = new URLSearchParams(this.asked), within = new URLSearchParams(this.address.values);
    for (const [name, value] of Object.entries(changes)) {
      if (value) parameters.set(name, value);
      else parameters.delete(name);
    }
    for (const name of ['time', 'zoom', 'subzoom', ...changes.base_image ? ['key.image'] : []]) within.delete(name);
    this.go(`?${parameters}#${within}`);
  }

  // An address that differs only after the # would load nothing.
  go(url) {
    const isSame = new URL(url, location).search === location.search;
    location.assign(url);
    if (isSame) location.reload();
  }

  typedSpan() {
    return {...NO_SPAN, from: byId('from').value.trim(), to: byId('to').value.trim()};
  }

  typedBase() {
    let [from, to] = [byId('base_from').value.trim(), byId('base_to').value.trim()];
    if (!from && !to && this.chosen && this.chosen[0] > data.served.from + 1) {
      [from, to] = [2 * this.chosen[0] - this.chosen[1], this.chosen[0]].map(isoText);
    }
    if (from || to) return {...this.noBase, ...this.typedSpan(), base_from: from, base_to: to};
    byId('base_from').setCustomValidity('Type the span of the base, or drag one in the timeline.');
    byId('base_from').reportValidity();
    setTimeout(byId('base_from').oninput, 3000);
    return null;
  }

  // `range` is of slices, or none for all of the page.
  showRange(range) {
    this.chosen = data.time && (range ?? [0, sliceCount]).map(slice => data.time.start + timeOfSlice(slice));
    const from = this.asked.get('from') ?? (this.asked.has('seconds') ? `-${this.asked.get('seconds')}` : '');
    byId('from').value = range ? isoText(this.chosen[0]) : from;
    byId('to').value = range ? isoText(Math.ceil(this.chosen[1] - 0.001)) : this.asked.get('to') ?? '';
  }

  showRecent({from, to}) {
    const button = ([title, start]) => element('button', {
      type: 'button', onclick: () => this.open({...NO_SPAN, from: start}),
      ariaPressed: String(this.asked.get('from') === start && !this.asked.has('to') && !this.asked.has('seconds')),
    }, title);
    byId('recent').append(...[...RECENT_SPANS.filter(span => span[2] < to - from), ['All', null]].map(button));
  }

  showNarrowed({queries}, isFilter) {
    if (queries.length > 1) {
      const menu = element('select', {id: 'query', ariaLabel: 'Query'}, ...queries.map(name => new Option(`query: ${name}`, name)));
      menu.onchange = () => this.open({query: menu.value, event: null});
      byId('narrowed').append(menu);
    }
    for (const name of new Set([...this.asked.keys()].filter(isFilter))) {
      byId('narrowed').append(element('button', {type: 'button', ariaPressed: 'true', title: 'Remove this filter', onclick: () => this.open({[name]: null})},
                                      `${name}: ${fitName(this.asked.getAll(name).join(), 40)} ×`));
    }
  }

  showImages(images) {
    byId('images').hidden = images.length < 2;
    for (const [index, [id, title]] of [['base_image', 'base'], ['image', 'new']].entries()) {
      const offered = [...new Set([...images, ...this.asked.getAll(id)])];
      byId(id).append(...offered.map(image => new Option(`${title}: ${fitName(image, 60)}`, image)));
      byId(id).value = this.asked.get(id) ?? images[index];
    }
    byId('compareimages').onclick = () =>
      this.open({...this.noBase, ...this.typedSpan(), base_image: byId('base_image').value, image: byId('image').value});
  }
}
