"""From text in any charset or disguise to one spelling."""
