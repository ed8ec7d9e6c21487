
// All that the page shows is said in its address, so that a reload, a link and Back all work.

class Address {
  constructor(onChange) {
    this.onChange = onChange;
    this.read();
    addEventListener('hashchange', () => onChange(this.read()));
  }

  read() {
    this.values = new URLSearchParams(location.hash.slice(1));
  }

  get(name) {
    return this.values.get(name);
  }

  list(name) {
    return this.values.getAll(name);
  }

  isOn(name, usual = false) {
    return this.values.has(name) ? this.get(name) === '1' : usual;
  }

  // A value may be a list, and null removes it. A small step, such as a typed letter, replaces the
  // present entry of the history.
  change(values, isSmallStep = false) {
    const before = `${this.values}`;
    for (const [name, value] of Object.entries(values)) {
      this.values.delete(name);
      for (const item of [value ?? []].flat()) this.values.append(name, item);
    }
    if (`${this.values}` === before) return;
    history[isSmallStep ? 'replaceState' : 'pushState'](null, '', `#${this.values}`);
    this.onChange();
  }
}
