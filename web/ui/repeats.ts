/** Handlers for an element in which the second click of a double click, and a held Enter or Space, do nothing. */
export const IGNORE_REPEATS = {
  onClickCapture(event: MouseEvent): void {
    if (event.detail < 2) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  },
  onKeyDown(event: KeyboardEvent): void {
    if (event.repeat && (event.key === 'Enter' || event.key === ' ')) event.preventDefault();
  },
};
