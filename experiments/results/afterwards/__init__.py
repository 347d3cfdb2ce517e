"""Going on measuring slow metrics once an arm has shipped and the verdict is frozen."""
