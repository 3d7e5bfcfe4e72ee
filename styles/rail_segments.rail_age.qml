<!DOCTYPE qgis [
  <!ENTITY age "year(now()) - coalesce(year, laid_year)">
  <!ENTITY laid "status IS NOT 'rejected' AND presence IS NOT 'replaced'">
  <!ENTITY side "if(rail = 'left', -0.8, 0.8)">
  <!ENTITY spread_mm "(clamp(-8, coalesce(offset_m - &side;, 0), 8) + &side;) * max(0, 1.3 - 1000 / @map_scale)">
  <!ENTITY spread '<prop k="capstyle" v="flat"/><data_defined_properties><Option type="Map"><Option type="Map" name="properties">
    <Option type="Map" name="offset"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
      <Option name="expression" type="QString" value="&spread_mm;"/></Option>
  </Option></Option></data_defined_properties>'>
  <!ENTITY casing '<layer class="SimpleLine" pass="1"><prop k="line_color" v="#222222"/><prop k="line_width" v="1.75"/>&spread;</layer>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <!-- Beyond 1:770, tracks and rails are drawn further apart than they lie, so that each stays visible. -->
  <renderer-v2 type="RuleRenderer" enableorderby="1">
    <rules>
      <rule symbol="0" label="Under 10 years" filter="&age; &lt; 10 AND &laid;"/>
      <rule symbol="1" label="10 to 19 years" filter="&age; BETWEEN 10 AND 19 AND &laid;"/>
      <rule symbol="2" label="20 to 29 years" filter="&age; BETWEEN 20 AND 29 AND &laid;"/>
      <rule symbol="3" label="30 to 39 years" filter="&age; BETWEEN 30 AND 39 AND &laid;"/>
      <rule symbol="4" label="40 years or more" filter="&age; &gt;= 40 AND &laid;"/>
      <rule symbol="5" label="Age unknown" filter="&age; IS NULL AND &laid;"/>
      <rule symbol="6" label="To review" filter="status = 'review' AND &laid;" scalemaxdenom="25000"/>
      <rule symbol="7" label="White core: not surveyed" filter="origin IN ('register', 'work', 'user') AND &laid;"/>
    </rules>
    <symbols>
      <symbol name="0" type="line">&casing;<layer class="SimpleLine" pass="2"><prop k="line_color" v="#fde68a"/><prop k="line_width" v="1.5"/>&spread;</layer></symbol>
      <symbol name="1" type="line">&casing;<layer class="SimpleLine" pass="2"><prop k="line_color" v="#f89540"/><prop k="line_width" v="1.5"/>&spread;</layer></symbol>
      <symbol name="2" type="line">&casing;<layer class="SimpleLine" pass="2"><prop k="line_color" v="#cc4778"/><prop k="line_width" v="1.5"/>&spread;</layer></symbol>
      <symbol name="3" type="line">&casing;<layer class="SimpleLine" pass="2"><prop k="line_color" v="#7e03a8"/><prop k="line_width" v="1.5"/>&spread;</layer></symbol>
      <symbol name="4" type="line">&casing;<layer class="SimpleLine" pass="2"><prop k="line_color" v="#0d0854"/><prop k="line_width" v="1.5"/>&spread;</layer></symbol>
      <symbol name="5" type="line">
        <layer class="SimpleLine" pass="1"><prop k="line_color" v="#777777"/><prop k="line_width" v="1.75"/>&spread;</layer>
        <layer class="SimpleLine" pass="2"><prop k="line_color" v="#ffffff"/><prop k="line_width" v="1.5"/>&spread;</layer>
        <layer class="SimpleLine" pass="3"><prop k="line_color" v="#a0a0a0"/><prop k="line_width" v="1.5"/><prop k="use_custom_dash" v="1"/><prop k="customdash" v="1;1"/>&spread;</layer>
      </symbol>
      <symbol name="6" type="line"><layer class="SimpleLine" pass="0"><prop k="line_color" v="238,51,119,90"/><prop k="line_width" v="3.8"/>&spread;</layer></symbol>
      <symbol name="7" type="line"><layer class="SimpleLine" pass="5"><prop k="line_color" v="#ffffff"/><prop k="line_width" v="0.4"/>&spread;</layer></symbol>
    </symbols>
    <orderby><orderByClause asc="0">length_m</orderByClause></orderby>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="1200" filter="&laid;">
        <settings>
          <text-style fieldName="coalesce(coalesce(year, laid_year) || ' (' || (&age;) || ' y)', 'unknown')" isExpression="1" fontSize="8.5" textColor="#222222" textOpacity="1" multilineHeight="1" fontWeight="50">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="2" placementFlags="10" priority="5" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1" obstacleFactor="1.6"/>
          <dd_properties><Option type="Map"><Option type="Map" name="properties">
            <Option type="Map" name="LinePlacementFlags"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
              <Option name="expression" type="QString" value="if(rail = 'left', 'AL,LO', 'BL,LO')"/></Option>
            <Option type="Map" name="LabelDistance"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
              <Option name="expression" type="QString" value="1.8 + max(0, if(rail = 'left', -1, 1) * &spread_mm;)"/></Option>
          </Option></Option></dd_properties>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
